"""Opens the store for a command. Only a command that adds something may create one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from strop.cli.terminal import warn
from strop.formats import quoted
from strop.lookup import did_you_mean, is_agent
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop_streams.settings import Settings
    from strop_streams.store import Store


@contextmanager
def current_store(agent: str | None = None, *, may_be_new: bool = False) -> Iterator["Store"]:
    """The store that the environment names, folded up to now, or an empty stand-in if there is none yet.

    An `agent` that it does not know is an error, unless it `may_be_new`, as in a project's first build.
    """
    with store_or_stand_in(explains=may_be_new or not agent) as store:
        yield _ready(store, agent, may_be_new)


@contextmanager
def store_to_add_to(agent: str | None, *, for_later_agents: bool = False) -> Iterator["Store"]:
    """Like `current_store`, but created if need be. With no agent named, a new store would have none to add to."""
    from strop_streams.store import open_store

    with open_store() if agent or for_later_agents else store_or_stand_in() as store:
        yield _ready(store, agent, may_be_new=True)


@contextmanager
def store_or_stand_in(explains: bool = True) -> Iterator["Store"]:
    """With a stand-in, a command answers as it would on an empty store, and leaves nothing behind."""
    from tempfile import TemporaryDirectory

    from strop_streams.settings import Settings
    from strop_streams.store import open_store

    settings = Settings.from_environment()
    if not (absence := _absence(settings)):
        with open_store(settings) as store:
            yield store
        return
    with TemporaryDirectory(prefix="strop-") as folder, open_store(replace(settings, home=Path(folder))) as store:
        try:
            yield store
        except StropError as error:
            raise (StropError(f"{error} (there is no store in {settings.home} yet)") if explains else error) from None
    if explains:
        warn(f"strop: {absence}")


def settings_of_existing_store() -> "Settings":
    """For a command whose answer on an empty store, such as an empty backup, would mislead."""
    from strop_streams.settings import Settings

    settings = Settings.from_environment()
    if absence := _absence(settings):
        raise StropError(absence)
    return settings


def _absence(settings: "Settings") -> str | None:
    """What to tell the user if the embedded store is meant and does not exist."""
    home = settings.home
    if settings.kafka or settings.clickhouse or (home.exists() and (not home.is_dir() or any(home.iterdir()))):
        return None
    return f"there is no store in {home} yet: `strop ingest FILE` starts one, and STROP_HOME names another folder"


def _ready(store: "Store", agent: str | None, may_be_new: bool) -> "Store":
    store.refresh()
    if agent and not is_agent(store, agent):
        other = did_you_mean(store, agent)
        if not may_be_new:
            raise StropError(f"no agent is named {quoted(agent)}{other}")
        if other:
            warn(f"strop: {quoted(agent)} is a new agent{other}")
    return store
