"""An agent's state as bytes. Loading builds only listed classes, so a snapshot cannot run code."""

import io
import pickle
from typing import Any

from strop_processors.agent import Agent

_RIVER_PACKAGES = "_river_rust compose drift linear_model metrics optim preprocessing proba sketch stats utils"
_PACKAGES = ("strop_processors.", "strop_schemas.", *(f"river.{name}." for name in _RIVER_PACKAGES.split()))
_NAMES = {
    "array": {"array", "_array_reconstructor"},
    "builtins": {"bytearray", "dict", "float", "frozenset", "int", "list", "set"},
    "collections": {"Counter", "OrderedDict", "defaultdict", "deque"},
    "datetime": {"datetime", "timedelta", "timezone"},
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name in _NAMES.get(module, ()):
            return super().find_class(module, name)
        if f"{module}.".startswith(_PACKAGES) and "." not in name:
            found = super().find_class(module, name)
            # A module's own classes only, not the ones that it imports.
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"a snapshot may not hold {module}.{name}")


def dump_agent(agent: Agent) -> bytes:
    return pickle.dumps(agent, protocol=5)


def load_agent(state: bytes) -> Agent:
    """Raises pickle.UnpicklingError if the bytes hold anything but an agent."""
    agent = _Unpickler(io.BytesIO(state)).load()
    if not isinstance(agent, Agent):
        raise pickle.UnpicklingError("the snapshot holds no agent")
    agent.bind_hooks()
    return agent
