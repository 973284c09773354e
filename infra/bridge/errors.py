"""Errors in the shape that a ClickHouse server sends."""

import re
from http import HTTPStatus
from typing import Self

_UNKNOWN_EXCEPTION = 1002

# The server's status for the codes that clients commonly meet. Every other code is a 500.
_CODES = {
    HTTPStatus.BAD_REQUEST: {6, 26, 27, 36, 38, 41, 43, 53, 62, 72, 117, 167, 168, 223},
    HTTPStatus.FORBIDDEN: {497, 516},
    HTTPStatus.NOT_FOUND: {46, 47, 50, 56, 60, 63, 73, 78, 81, 115},
    HTTPStatus.REQUEST_TIMEOUT: {159},
    HTTPStatus.NOT_IMPLEMENTED: {48},
}


class QueryError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"Code: {code}. {message}")
        self.code = code

    @classmethod
    def named(cls, code: int, name: str, cause: str) -> Self:
        return cls(code, f"DB::Exception: {cause}. ({name})")

    @classmethod
    def from_exception(cls, error: Exception) -> Self:
        """chDB gives the code only in the text."""
        if found := re.search(r"Code: (\d+)\. (.*)", str(error), re.DOTALL):
            return cls(int(found[1]), found[2])
        return cls.named(_UNKNOWN_EXCEPTION, "UNKNOWN_EXCEPTION", repr(error))

    @property
    def status(self) -> HTTPStatus:
        matching = (status for status, codes in _CODES.items() if self.code in codes)
        return next(matching, HTTPStatus.INTERNAL_SERVER_ERROR)
