"""A connection to the store itself."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from strop.app.core import Action, Answer, Caller, Operation, Session
from strop.connections.base import Connection, In, Out
from strop_schemas.errors import StropError
from strop_streams.settings import Settings
from strop_streams.store import Store, open_store


def is_absent(settings: Settings) -> bool:
    """Whether the embedded store is meant and does not exist."""
    home = settings.home
    return not (settings.kafka or settings.clickhouse or (home.exists() and (not home.is_dir() or any(home.iterdir()))))


class LocalConnection(Connection):
    """Only an action that adds something creates a store. Until then, answers come from an empty stand-in."""

    _store: Store | None = None
    _is_stand_in = False

    def answer(self, operation: Operation[In, Out], request: In) -> Answer[Out]:
        settings = Settings.from_environment()
        creates = operation.new_agents and isinstance(request, Action) and request.may_create_store()
        if self._store is None or (self._is_stand_in and creates):
            self.close()
            self._store = self._open(settings, creates)
        try:
            answer = operation.answer(Session(self._store, Caller.local()), request)
        except StropError as error:
            if self._is_stand_in:
                raise type(error)(f"{error} (there is no store in {settings.home} yet)") from None
            raise
        if self._is_stand_in:
            advice = "`strop ingest FILE` starts one, and STROP_HOME names another folder"
            answer.notices.append(f"there is no store in {settings.home} yet: {advice}")
        return answer

    def _open(self, settings: Settings, creates: bool) -> Store:
        is_new = is_absent(settings)
        self._is_stand_in = is_new and not creates
        if self._is_stand_in:
            settings = replace(settings, home=Path(self.enter_context(TemporaryDirectory(prefix="strop-"))))
        store = self.enter_context(open_store(settings))
        if is_new and creates:
            self.notify(f"created a store in {settings.home.absolute()}")
        store.refresh()
        return store
