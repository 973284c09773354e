"""Tokens for SASL/OAUTHBEARER: by OAuth's client credentials grant, or from a file that another program renews."""

import asyncio
import threading
import time
from functools import cache
from pathlib import Path

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from strop_schemas.errors import StropError, Unreachable
from strop_streams.settings import Settings

_RENEW_AT_SHARE_OF_LIFE = 0.8


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._token, self._renew_at = "", 0.0
        self._lock = threading.Lock()

    def current(self) -> str:
        if path := self._settings.kafka_token_file:
            try:
                return Path(path).read_text().strip()
            except OSError as error:
                raise StropError(f"cannot read STROP_KAFKA_TOKEN_FILE: {error}") from None
        with self._lock:
            if time.time() >= self._renew_at:
                self._token, seconds = self._request()
                self._renew_at = time.time() + _RENEW_AT_SHARE_OF_LIFE * seconds
            return self._token

    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self.current)
        except StropError as error:
            # Any other kind of error would end aiokafka's background tasks, where this one makes it connect again.
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in (self._settings.kafka_extensions or "").split(",") if pair)
        return {name.strip(): value.strip() for name, _, value in pairs}

    def _request(self) -> tuple[str, float]:
        import httpx

        settings = self._settings
        if not (settings.kafka_token_url and settings.kafka_user and settings.kafka_password):
            raise StropError(
                "OAUTHBEARER needs STROP_KAFKA_TOKEN_FILE, "
                "or STROP_KAFKA_TOKEN_URL with STROP_KAFKA_USER and STROP_KAFKA_PASSWORD"
            )
        form = {"grant_type": "client_credentials"} | ({"scope": settings.kafka_scope} if settings.kafka_scope else {})
        try:
            reply = httpx.post(settings.kafka_token_url, data=form, auth=(settings.kafka_user, settings.kafka_password))
            if not reply.is_success:
                kind = Unreachable if reply.is_server_error else StropError
                raise kind(f"STROP_KAFKA_TOKEN_URL answered {reply.status_code} to a request for a token")
            grant = reply.json()
            return str(grant["access_token"]), float(grant.get("expires_in", 0))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unreachable(f"STROP_KAFKA_TOKEN_URL does not answer: {error}") from None
        except (KeyError, TypeError, ValueError):
            raise StropError("STROP_KAFKA_TOKEN_URL answered with no access_token") from None


@cache
def token_provider(settings: Settings) -> TokenProvider:
    """One for all of a process's connections, so that they share a token."""
    return TokenProvider(settings)
