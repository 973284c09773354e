"""Request bodies, within limits, and parsed where they hold up no other request."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

Parsed = TypeVar("Parsed")

BODY_BYTES = 16 * 2**20
DECOMPRESSED_BYTES = 64 * 2**20

_SMALL_BYTES = 4_096
# Two at a time, which bounds the memory that decompressed bodies take.
_PARSERS = ThreadPoolExecutor(2, "strop-parse")


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def parse_body(request: Request, parse: Callable[[bytes], Parsed]) -> Parsed:
    encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if encoding not in ("identity", "gzip", "deflate"):
        raise HTTPException(415, "Content-Encoding must be gzip or deflate, or absent")
    body = await _read(request)
    if encoding == "identity" and len(body) <= _SMALL_BYTES:
        return parse(body)
    return await asyncio.get_running_loop().run_in_executor(_PARSERS, lambda: parse(_decompressed(body, encoding)))


async def _read(request: Request) -> bytes:
    too_large = HTTPException(413, f"the request is larger than {BODY_BYTES:,} bytes: send smaller batches")
    if int(request.headers.get("content-length", 0)) > BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "the request ended early") from None
    return bytes(body)


def _decompressed(body: bytes, encoding: str) -> bytes:
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(DECOMPRESSED_BYTES + 1)
        elif encoding == "deflate":
            stream = zlib.decompressobj()
            body = stream.decompress(body, DECOMPRESSED_BYTES + 1)
            if not stream.eof and len(body) <= DECOMPRESSED_BYTES:
                raise EOFError("it ends early")
    except (OSError, EOFError, zlib.error):
        raise HTTPException(400, f"the body is not whole and valid {encoding}, as Content-Encoding says") from None
    if len(body) > DECOMPRESSED_BYTES:
        raise HTTPException(413, f"the request decompresses to more than {DECOMPRESSED_BYTES:,} bytes")
    return body
