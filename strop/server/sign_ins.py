"""Browsers that have signed in. They are known in memory only, so a restart signs everyone out."""

import hmac
import secrets
import time
from typing import NamedTuple

from fastapi import Request

from strop.app.core import Caller
from strop.server.tokens import Tokens, hash_of

LIFETIME_SECONDS = 12 * 3600
_MOST_FOR_A_TOKEN = 100


class _SignIn(NamedTuple):
    # None for a sign-in by the one-time link.
    token_hash: str | None
    ends: float


def cookie_name(request: Request) -> str:
    """A browser shares cookies between a host's ports, where other servers may be."""
    return f"strop_{hash_of(request.headers.get('host', ''))[:8]}"


class SignIns:
    """A cookie is a random value, never the token. For use from one event loop."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._by_hash: dict[str, _SignIn] = {}
        self._code_hash = ""

    def one_time_code(self) -> str:
        """A new code, which signs one browser in as the user who runs the server, with an operator's rights."""
        code = secrets.token_urlsafe(32)
        self._code_hash = hash_of(code)
        return code

    def with_code(self, code: str) -> str | None:
        """The new cookie, if the code is right and unused."""
        if not hmac.compare_digest(hash_of(code), self._code_hash):
            return None
        self._code_hash = ""
        return self._begin(None)

    def with_token(self, secret: str) -> str | None:
        token = self._tokens.find(secret)
        return self._begin(token.sha256) if token else None

    def caller_of(self, cookie: str) -> Caller | None:
        """None once the sign-in has ended or its token is revoked."""
        found = self._by_hash.get(hash_of(cookie))
        if found is None or found.ends < time.time():
            return None
        if found.token_hash is None:
            return Caller.local()
        token = self._tokens.with_hash(found.token_hash)
        return Caller.with_role(token.name, token.role, token.agents) if token else None

    def end(self, cookie: str) -> None:
        self._by_hash.pop(hash_of(cookie), None)

    def _begin(self, token_hash: str | None) -> str:
        same_token = [key for key, it in self._by_hash.items() if it.token_hash == token_hash]
        if len(same_token) >= _MOST_FOR_A_TOKEN:
            del self._by_hash[same_token[0]]
        cookie = secrets.token_urlsafe(32)
        self._by_hash[hash_of(cookie)] = _SignIn(token_hash, time.time() + LIFETIME_SECONDS)
        return cookie
