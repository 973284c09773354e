"""Typed state as MessagePack.

A state holds what msgspec knows (Structs, NamedTuples, enums, lists, tuples, dicts, bytes, integers of up
to 64 bits, times, which come back in UTC) and: numpy arrays, `array`, `deque[T]`, `Counter[T]`, and River's `Mean`,
`Var` and `EWMean`. River's are saved as their few numbers, so a new River can read them.
"""

from array import array
from collections import Counter, deque
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from typing import Any, Literal, TypeVar, cast, get_args, get_origin

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

Value = TypeVar("Value")

_MEMORY_A_BYTE, _BYTES_BESIDE_AN_ARRAY = 5, 200
_LARGE_STATE_BYTES, _SEARCHED_ITEMS = 2**16, 64


def _to_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return _description(value.dtype), value.shape, value.tobytes()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, array):
        return value.typecode, value.tobytes()
    if isinstance(value, deque):
        return value.maxlen, list(value)
    # By name, since importing River takes a second.
    match type(value).__name__:
        case "Mean":
            return value.n, value.get()
        case "Var":
            return value.ddof, value.mean, value._population_var
        case "EWMean":
            return value.fading_factor, None if _is_unused(value) else value.get()
    raise NotImplementedError(f"a state cannot hold a {type(value).__name__}")


_description = cache(dtype_to_descr)


def _is_unused(fading_mean: Any) -> bool:
    """River reads 0 both before the first value and after zeros."""
    if fading_mean.get():
        return False
    probe = deepcopy(fading_mean)
    probe.update(1.0)
    return bool(probe.get() == 1.0)


def _from_plain(annotation: Any, plain: Any) -> Any:
    kind = get_origin(annotation) or annotation
    match kind.__name__:
        case "ndarray" | "NDArray":
            return np.frombuffer(plain[2], _dtype(plain[0])).reshape(plain[1]).copy()
        case "array":
            return array(*plain)
        case "deque":
            return deque(_convert(plain[1], list[get_args(annotation)[0]]), plain[0])  # type: ignore[misc]
        case "Counter":
            return Counter(_convert(plain, dict[get_args(annotation)[0], int]))  # type: ignore[misc]
        case "Mean":
            return kind._from_state(*plain)
        case "Var":
            variance = kind(plain[0])
            variance.mean, variance._population_var = variance.mean._from_state(*plain[1]), plain[2]
            return variance
        case "EWMean":
            fading_mean = kind(plain[0])
            if plain[1] is not None:
                fading_mean.update(plain[1])
            return fading_mean
    raise NotImplementedError(f"a state cannot hold a {annotation}")


def _dtype(description: str | list[Any]) -> np.dtype[Any]:
    fields: Any = description if isinstance(description, str) else list(map(tuple, description))
    return descr_to_dtype(fields)


def _convert(plain: Any, kind: Any) -> Any:
    return msgspec.convert(plain, kind, dec_hook=_from_plain)


encode_state = msgspec.msgpack.Encoder(enc_hook=_to_plain).encode


def memory_of(state: Any) -> int:
    """Roughly, in bytes. Arrays and buffers take their own size, and objects several times what they do encoded."""
    arrays: list[int] = []

    def without_arrays(value: Any) -> Any:
        if isinstance(value, np.ndarray | array):
            arrays.append(value.nbytes if isinstance(value, np.ndarray) else len(value) * value.itemsize)
            return None
        return _to_plain(value)

    size = len(msgspec.msgpack.encode(state, enc_hook=without_arrays))
    buffers = _buffer_bytes(state) if size > _LARGE_STATE_BYTES else 0
    return _MEMORY_A_BYTE * (size - buffers) + buffers + sum(arrays) + _BYTES_BESIDE_AN_ARRAY * len(arrays)


def _buffer_bytes(value: Any) -> int:
    """The encoder has no hook for them. Long collections hold no large ones, and are not searched."""
    if isinstance(value, bytearray):
        return len(value)
    if isinstance(value, msgspec.Struct):
        return sum(map(_buffer_bytes, msgspec.structs.astuple(value)))
    if isinstance(value, dict | list | tuple) and len(value) <= _SEARCHED_ITEMS:
        return sum(map(_buffer_bytes, value.values() if isinstance(value, dict) else value))
    return 0


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_from_plain)


def decode_state(encoded: bytes | msgspec.Raw, kind: type[Value]) -> Value:
    """Raises msgspec.DecodeError."""
    return cast(Value, _decoder(cast(Any, kind)).decode(encoded))


def with_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy with every string changed, keys too. Enums and Literal fields stay, since they hold no user's text."""
    kind: Any = type(value)
    if kind is str:
        return change(value)
    if isinstance(value, msgspec.Struct):
        changed = {name: with_text(getattr(value, name), change) for name in _free_fields(kind)}
        return msgspec.structs.replace(value, **changed)
    if isinstance(value, dict):
        return kind({with_text(key, change): with_text(it, change) for key, it in value.items()})
    if not isinstance(value, list | tuple | set | frozenset | deque):
        return value
    items = [with_text(it, change) for it in value]
    return deque(items, value.maxlen) if isinstance(value, deque) else getattr(kind, "_make", kind)(items)


@cache
def _free_fields(kind: Any) -> list[str]:
    fields = msgspec.structs.fields(kind)
    origins: dict[str, list[Any]] = {it.name: list(map(get_origin, (it.type, *get_args(it.type)))) for it in fields}
    return [name for name, found in origins.items() if Literal not in found]
