"""A connection to the store itself."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from strop.app.core import Action, Answer, Caller, Operation, Session
from strop.connections.base import Connection, EventSink, In, Out
from strop_schemas.errors import NotFound, StropError
from strop_streams.optional_imports import load_chdb_without_arrow
from strop_streams.settings import Settings
from strop_streams.store import Store, open_store


def is_absent(settings: Settings) -> bool:
    """Whether the embedded store is meant and does not exist."""
    home = settings.home
    return not (settings.kafka or settings.clickhouse or (home.exists() and (not home.is_dir() or any(home.iterdir()))))


def no_store(home: Path) -> NotFound:
    advice = "`strop ingest FILE` starts one, and STROP_HOME names another folder"
    return NotFound(f"there is no store in {home} yet: {advice}")


class LocalConnection(Connection):
    """Only an action that adds something creates a store. Until then, answers come from an empty stand-in."""

    _home = Path()
    _is_stand_in = _is_refreshed = False

    def answer(self, operation: Operation[In, Out], request: In) -> Answer[Out]:
        creates = operation.new_agents and isinstance(request, Action) and request.may_create_store()
        store = self._opened(creates)
        if operation.reads_log:
            # Its answer on an empty store, such as an empty backup, would mislead.
            if self._is_stand_in:
                raise no_store(self._home)
        elif not self._is_refreshed:
            store.refresh()
            self._is_refreshed = True
        try:
            answer = operation.answer(Session(store, Caller.local()), request)
        except StropError as error:
            if not self._is_stand_in:
                raise
            raise type(error)(f"{error} (there is no store in {self._home} yet)") from None
        if self._is_stand_in:
            answer.notices.append(str(no_store(self._home)))
        return answer

    def events(self) -> EventSink:
        return self._opened(creates=True)

    def _opened(self, creates: bool) -> Store:
        if self.store is None or (self._is_stand_in and creates):
            self.close()
            settings = Settings.from_environment()
            self._home, self._is_refreshed = settings.home, False
            self._is_stand_in = is_absent(settings) and not creates
            if not settings.kafka:
                load_chdb_without_arrow()
            if self._is_stand_in:
                settings = replace(settings, home=Path(self.enter_context(TemporaryDirectory(prefix="strop-"))))
            self.store = self.enter_context(open_store(settings))
        return self.store
