"""A connection to `strop serve`."""

import gzip
import json
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

import httpx
from pydantic import ValidationError

from strop.app.core import Action, Answer, Operation
from strop.app.events import wait_until_learned
from strop.connections.base import Connection, EventSink, In, Out
from strop.http_client import LINES_HEADERS, TooLarge, check_address, error_in, open_http
from strop_schemas.errors import StropError, Unreachable
from strop_schemas.fields import cause_of

if TYPE_CHECKING:
    from strop_schemas.events import AnyEvent

PREFIX = "/api"
# A stream has no envelope, so its notices come as a JSON list in this header.
NOTICES_HEADER = "Strop-Notices"

# A query or a replay may be silent for as long as it likes.
_TIMEOUT = httpx.Timeout(60, connect=5, read=None)
_PAUSES_BEFORE_RETRIES = (0.5, 2)
_JSON_HEADERS = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
_EVENTS_A_POST = 20_000
_BYTES_A_POST = 12 * 2**20
_PATIENCE_SECONDS = 120


class RemoteConnection(Connection):
    def __init__(self, url: str, token: str | None, on_notice: Callable[[str], None]) -> None:
        super().__init__(on_notice)
        check_address(url, token)
        self._url = url
        self._http = self.enter_context(open_http(url, token, _TIMEOUT))

    def answer(self, operation: Operation[In, Out], request: In) -> Answer[Out]:
        if isinstance(request, Action) and not request.idempotency_key:
            # So that sending it again does nothing twice.
            request = request.model_copy(update={"idempotency_key": uuid.uuid4().hex})
        body = request.model_dump_json(exclude_unset=True).encode()
        may_repeat = isinstance(request, Action) or not operation.is_action
        response = self._post(f"{PREFIX}/{operation.name}", body, _JSON_HEADERS, may_repeat)
        if operation.is_stream and NOTICES_HEADER in response.headers:
            notices = json.loads(response.headers[NOTICES_HEADER])
            return Answer.model_construct(data=cast(Out, self._lines(response)), notices=notices, events_behind=0)
        try:
            return operation.answer_type.model_validate_json(b"".join(self._pieces(response)))
        except (ValidationError, TypeError) as error:
            cause = f" ({cause_of(error)})" if isinstance(error, ValidationError) else ""
            raise StropError(f"{self._url} did not answer as this version of Strop does{cause}") from None

    def events(self) -> EventSink:
        return self

    def pack(self, events: "Sequence[AnyEvent]") -> "Sequence[AnyEvent]":
        return list(events)

    def append_new(self, events: "Sequence[AnyEvent]") -> "Sequence[AnyEvent]":
        from strop_schemas.json_codec import encode_lines  # The models of all events, which a question does without.

        events = list(events)
        try:
            if len(events) > _EVENTS_A_POST or len(lines := encode_lines(events)) > _BYTES_A_POST:
                raise TooLarge("an event is too large to post")
            body = b"".join(self._pieces(self._post("/v1/events?only_new=true", lines, LINES_HEADERS, may_repeat=True)))
        except TooLarge:
            # A proxy's limit may lie below the server's.
            if not (half := len(events) // 2):
                raise
            return [*self.append_new(events[:half]), *self.append_new(events[half:])]
        try:
            receipt = json.loads(body)
            duplicates, rejected = set(receipt["duplicates"]), receipt["rejected"]
        except (ValueError, TypeError, KeyError):
            raise StropError(f"{self._url} did not answer as this version of Strop does") from None
        if rejected:
            raise StropError(f"{self._url} rejected {len(rejected):,} events: {rejected[0]['cause']}")
        return [event for index, event in enumerate(events) if index not in duplicates]

    def learn(self, on_progress: Callable[[int], None] | None = None) -> None:
        goal, last_left, last_change = None, None, time.monotonic()
        while (progress := self.answer(wait_until_learned, wait_until_learned.request({"goal": goal})).data).left:
            if on_progress:
                on_progress(progress.left)
            if progress.left != last_left:
                goal, last_left, last_change = progress.goal, progress.left, time.monotonic()
            elif time.monotonic() - last_change > _PATIENCE_SECONDS:
                raise Unreachable(
                    f"{progress.left:,} events are safe at {self._url}, but none was learned"
                    f" for {_PATIENCE_SECONDS} seconds: is `strop worker` running?"
                )

    def _post(self, path: str, body: bytes, headers: dict[str, str], may_repeat: bool) -> httpx.Response:
        """Tries again after a quick failure, such as a restart of the server gives."""
        request = self._http.build_request("POST", path, content=gzip.compress(body, 1), headers=headers)
        started = time.monotonic()
        for pause in _PAUSES_BEFORE_RETRIES if may_repeat else ():
            try:
                return self._send(request)
            except Unreachable:
                if time.monotonic() - started > 10:
                    raise
                time.sleep(pause)
        return self._send(request)

    def _send(self, request: httpx.Request) -> httpx.Response:
        try:
            response = self._http.send(request, stream=True)
            if response.status_code != 200:
                response.read()
                raise error_in(response, self._url)
        except httpx.HTTPError as error:
            raise Unreachable(f"{self._url} does not answer: {error}") from None
        self.callback(response.close)
        return response

    def _pieces(self, response: httpx.Response) -> Iterator[bytes]:
        try:
            yield from response.iter_bytes()
        except httpx.HTTPError:
            raise Unreachable(f"the answer from {self._url} was cut short: its log says why") from None

    def _lines(self, response: httpx.Response) -> Iterator[bytes]:
        """Whole lines, as a stream gives them on the store itself."""
        unfinished = bytearray()
        for piece in self._pieces(response):
            unfinished += piece
            if b"\n" in piece:
                *lines, unfinished = unfinished.split(b"\n")
                yield from (bytes(line) + b"\n" for line in lines)
        if unfinished:
            yield bytes(unfinished)
