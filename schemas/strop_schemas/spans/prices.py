"""What a model call cost, from its tokens: by the user's own prices, or else by those of genai-prices."""

import logging
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec

from strop_schemas.errors import StropError
from strop_schemas.spans.step import Usage

logger = logging.getLogger("strop.prices")

PRICES_VARIABLE = "STROP_PRICES"

_Dollars = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
# Off-peak prices change on the half hour.
_PERIOD_SECONDS = 1_800


class Price(msgspec.Struct, forbid_unknown_fields=True):
    """Dollars for a million tokens. Cached tokens cost the same as other input, unless they have a price."""

    input: _Dollars
    output: _Dollars = 0
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    request: _Dollars = 0

    def of(self, usage: Usage) -> float:
        cost = self.input * usage.input + self.output * usage.output
        for price, tokens in ((self.cache_read, usage.cache_read), (self.cache_write, usage.cache_write)):
            if price is not None:
                cost += (price - self.input) * tokens
        return cost / 1e6 + self.request


def estimate(usage: Usage, model: str | None, provider: str | None, unix_nano: int) -> float | None:
    """None if the model has no price, or the tokens are not split into input and output."""
    if not model or not (usage.input or usage.output):
        return None
    if own := _own_price(os.environ.get(PRICES_VARIABLE), model):
        return own.of(usage)
    period = min(max(unix_nano, 0), 2**62) // 10**9 // _PERIOD_SECONDS
    # A long prompt may raise every price of its call.
    for longer_than, price in _listed_prices(model, provider, period):
        if usage.input > longer_than:
            return price.of(usage)
    return None


def check_own_prices() -> None:
    """Raises StropError if the user's file cannot be read."""
    _own_prices(os.environ.get(PRICES_VARIABLE))


@lru_cache(maxsize=4)
def _own_prices(path: str | None) -> dict[str, Price]:
    try:
        return msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=dict[str, Price]) if path else {}
    except (OSError, ValueError) as error:
        raise StropError(f"cannot read the prices in {path}, which {PRICES_VARIABLE} names: {error}") from None


@lru_cache(maxsize=1024)
def _own_price(path: str | None, model: str) -> Price | None:
    prices = _own_prices(path)
    return prices.get(model) or next((price for name, price in prices.items() if fnmatchcase(model, name)), None)


@lru_cache(maxsize=4096)
def _listed_prices(model: str, provider: str | None, period: int) -> list[tuple[int, Price]]:
    """The dearest tier first. Its arithmetic takes the library longer than reading the whole span takes."""
    if (listing := _listing(model, provider)) is None:
        return []
    listed = vars(listing.get_prices(datetime.fromtimestamp(period * _PERIOD_SECONDS, UTC)))
    rates = [listed.get(f"{kind}_mtok") for kind in ("input", "output", "cache_read", "cache_write")]
    starts = {-1, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}
    request = float(listed.get("requests_kcount") or 0) / 1_000
    tiers = []
    for start in sorted(starts, reverse=True):
        given, made, read, written = (_rate(rate, start) for rate in rates)
        tiers.append((start, Price(given or 0, made or 0, read, written, request)))
    return tiers


def _rate(listed: Any, start: int) -> float | None:
    if hasattr(listed, "tiers"):
        listed = [listed.base, *(tier.price for tier in listed.tiers if tier.start <= start)][-1]
    return None if listed is None else float(listed)


@lru_cache(maxsize=1024)
def _listing(model: str, provider: str | None) -> Any:
    if (snapshot := _library()) is None:
        return None
    for name, seller in _spellings(model, provider):
        try:
            return snapshot.find_provider_model(name, None, seller, None)[1]
        except LookupError:
            continue
    logger.warning("no price is known for the model %r, so its runs have no cost: see %s", model, PRICES_VARIABLE)
    return None


@cache
def _library() -> Any:
    try:
        from genai_prices.data_snapshot import get_snapshot
    except ImportError:
        logger.warning("costs are not estimated from tokens: install strop-client[prices]")
        return None
    return get_snapshot()


def _spellings(model: str, provider: str | None) -> Iterator[tuple[str, str | None]]:
    """Gateways write `provider/model`, and instrumentors name the API that was spoken rather than who served it."""
    prefix, _, bare = model.rpartition("/")
    yield from ((model, provider), (bare, prefix.partition("/")[0] or None), (bare, provider), (bare, None))
    yield bare, "aws"
