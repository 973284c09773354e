"""Request bodies, within limits, and parsed where they hold up no other request."""

import asyncio
import gzip
import io
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from strop_schemas.errors import Unreachable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Parsed = TypeVar("Parsed")

BODY_BYTES = 16 * 2**20
DECOMPRESSED_BYTES = 64 * 2**20
# An upload is dropped after this long a silence, or this long in all.
SILENCE_SECONDS = 10
UPLOAD_SECONDS = 120
# What uploads may hold together. The first part of each is exempt, so that large ones cannot shut out the rest.
HELD_BYTES = 128 * 2**20
_EXEMPT_BYTES = 2**18

_SMALL_BYTES = 4_096
# Two at a time, which bounds the memory that decompressed bodies take.
_PARSERS = ThreadPoolExecutor(2, "strop-parse")
_held_bytes = 0


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def parse_body(request: Request, parse: Callable[[bytes], Parsed]) -> Parsed:
    encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if encoding not in ("identity", "gzip", "deflate", "zstd"):
        raise HTTPException(415, "Content-Encoding must be gzip, deflate or zstd, or absent")
    body = await _read(request)
    if encoding == "identity" and len(body) <= _SMALL_BYTES:
        return parse(body)
    return await asyncio.get_running_loop().run_in_executor(_PARSERS, lambda: parse(_decompressed(body, encoding)))


async def _read(request: Request) -> bytes:
    global _held_bytes
    too_large = f"the request is larger than {BODY_BYTES:,} bytes: send smaller batches"
    if int(request.headers.get("content-length", 0)) > BODY_BYTES:
        raise HTTPException(413, too_large)
    body, counted, now = bytearray(), 0, asyncio.get_running_loop().time
    deadline = now() + UPLOAD_SECONDS
    try:
        async with asyncio.timeout(SILENCE_SECONDS) as patience:
            async for chunk in request.stream():
                body += chunk
                if len(body) > BODY_BYTES:
                    raise HTTPException(413, too_large)
                if len(body) > _EXEMPT_BYTES:
                    _held_bytes, counted = _held_bytes + len(chunk), counted + len(chunk)
                    if _held_bytes > HELD_BYTES:
                        raise Unreachable("too many large uploads are under way: send it again in a moment")
                patience.reschedule(min(deadline, now() + SILENCE_SECONDS))
        return bytes(body)
    except ClientDisconnect:
        raise HTTPException(400, "the request ended early") from None
    except TimeoutError:
        raise HTTPException(408, "the upload stalled: nothing of it was kept", {"Connection": "close"}) from None
    finally:
        _held_bytes -= counted
        # An error's traceback keeps this frame until the next collection.
        body.clear()


def _decompressed(body: bytes, encoding: str) -> bytes:
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(DECOMPRESSED_BYTES + 1)
        elif encoding == "zstd":
            body = zstd.ZstdFile(io.BytesIO(body)).read(DECOMPRESSED_BYTES + 1)
        elif encoding == "deflate":
            stream = zlib.decompressobj()
            body = stream.decompress(body, DECOMPRESSED_BYTES + 1)
            if not stream.eof and len(body) <= DECOMPRESSED_BYTES:
                raise EOFError("it ends early")
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise HTTPException(400, f"the body is not whole and valid {encoding}, as Content-Encoding says") from None
    if len(body) > DECOMPRESSED_BYTES:
        raise HTTPException(413, f"the request decompresses to more than {DECOMPRESSED_BYTES:,} bytes")
    return body
