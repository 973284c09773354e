"""What an agent imports: it records runs and is told which strategy to use."""

from strop.client.assignment import Assignment
from strop.client.client import Client
from strop.client.delivery import Delivery
from strop.client.runs import OpenRun
from strop_schemas.errors import StropError

__all__ = ["Assignment", "Client", "Delivery", "OpenRun", "StropError"]
