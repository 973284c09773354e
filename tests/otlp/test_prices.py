import json
import random
from datetime import UTC, datetime

import pytest
from genai_prices import Usage as ListedUsage
from genai_prices import calc_price

from strop.importers.otlp.files import read_otlp
from strop_schemas.errors import StropError
from strop_schemas.spans.prices import estimate
from strop_schemas.spans.step import Usage
from tests.support.spans import AGENT, START, export, span, usage


def cost(*calls):
    spans = [span(n, 1, call, name="chat") for n, call in enumerate(calls, 2)]
    (run,) = read_otlp([export(span(1, None, AGENT), *spans)], None, "file")
    return run.cost_usd, run.cost_estimated


def call(model, **more):
    return {"gen_ai.request.model": model} | usage(1_000, 100) | more


@pytest.fixture
def own_prices(tmp_path, monkeypatch):
    path = tmp_path / "prices.json"
    path.write_text(json.dumps({"own-*": {"input": 1, "output": 10, "cache_read": 0.1}, "gpt-4o": {"input": 2}}))
    monkeypatch.setenv("STROP_PRICES", str(path))


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro", "deepseek-chat"])
def test_estimates_are_the_librarys(model):
    rng = random.Random(1)
    for _ in range(30):
        given, made, second = rng.choice([500, 200_000, 200_001]), rng.randrange(5_000), rng.randrange(86_400)
        read, written = rng.randrange(200), rng.randrange(200)
        listed = ListedUsage(input_tokens=given, output_tokens=made, cache_read_tokens=read, cache_write_tokens=written)
        time = datetime.fromtimestamp(START // 10**9 + second, UTC)
        expected = calc_price(listed, model, genai_request_timestamp=time).total_price
        found = estimate(Usage(0, given, made, read, written), model, None, START + second * 10**9)
        assert found == pytest.approx(float(expected))


@pytest.mark.parametrize(
    "model", ["mistral/mistral-small-latest", "models/gemini-2.5-pro", "us.anthropic.claude-sonnet-4-20250514-v1:0"]
)
def test_gateways_and_clouds_spellings_have_prices(model):
    assert cost(call(model, **{"gen_ai.system": "openai"}))[0] > 0


def test_own_prices_come_first_and_cached_tokens_are_cheaper(own_prices):
    assert cost(call("gpt-4o"), call("own-7b")) == (0.004, True)
    assert cost(call("own-7b", **{"gen_ai.usage.cache_read.input_tokens": 500})) == (0.00155, True)
    assert cost(call("own-7b", **{"gen_ai.usage.cache_read.input_tokens": 5_000})) == (0.0025, True)


def test_a_stated_cost_stands_and_a_part_is_never_given_as_the_whole(own_prices, caplog):
    stated = call("gpt-4o", **{"gen_ai.usage.cost": 0.5})
    assert cost(stated) == (0.5, None)
    assert cost(stated, call("own-7b")) == (0.502, True)
    assert cost(call("own-7b"), call("never-heard-of")) == (None, None)
    assert "never-heard-of" in caplog.text


def test_a_bad_price_file_is_named(tmp_path, monkeypatch):
    (tmp_path / "bad.json").write_text('{"m": {"inptu": 1}}')
    monkeypatch.setenv("STROP_PRICES", str(tmp_path / "bad.json"))
    with pytest.raises(StropError, match=r"bad\.json.*inptu"):
        cost(call("m"))
