"""Names as 64-bit hashes, a stretch of runs at a time: packed, they cost no object each to keep, save or free."""

from collections.abc import Iterable
from struct import unpack

from xxhash import xxh3_64_digest

DIGEST_BYTES = 8


def digests_of(names: Iterable[str]) -> bytes:
    return b"".join(map(xxh3_64_digest, map(str.encode, names)))


def as_numbers(digests: bytes | bytearray) -> tuple[int, ...]:
    """What `xxh3_64_intdigest` gives for each name."""
    return unpack(f">{len(digests) // DIGEST_BYTES}Q", digests)
