"""Strop's client, with few dependencies. Each name is the same as in `strop`."""

import sys
from pathlib import Path

# Last, so that a full install wins. `strop_client.pth` does the same, but not after `pip install --target`.
if (_source := str(Path(__file__).with_name("_source"))) not in sys.path:
    sys.path.append(_source)

from strop.client import Assignment, Client, Delivery, OpenRun, StropError

__all__ = ["Assignment", "Client", "Delivery", "OpenRun", "StropError"]
