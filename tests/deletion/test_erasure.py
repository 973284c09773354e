import json
import random
import shutil
from pathlib import Path
from unicodedata import normalize
from urllib.parse import quote, quote_plus

import msgspec
import pytest

from strop_processors import versions
from strop_processors.erasure import PSEUDONYM
from strop_schemas.events.rejection import Rejection
from strop_schemas.json_codec import parse_fields
from strop_streams.checkpoints import loading
from strop_streams.deletion import erasure
from strop_streams.deletion.selection import Selection
from strop_streams.embedded.log import SqliteLog
from strop_streams.settings import Settings
from strop_streams.store import open_store
from tests.fixtures.test_upgrades import unpack
from tests.support import traffic
from tests.support.stores import places_holding

CUSTOMER = "quokkabridge"
# Only that customer's runs say these.
PRIVATE = (CUSTOMER, "Wilhelmina", "zanzibar", "88213377")
ERASE = ("erase", "--context", f"customer={CUSTOMER}", "--yes")


def runs(count, seed=1, customers=(CUSTOMER, "globex", "initech")):
    rng = random.Random(seed)
    for run in traffic.runs(count, ["shop"], seed):
        run["context"] = {"customer": (customer := rng.choice(customers)), "tier": "pro"}
        if customer == CUSTOMER:
            run |= {"task": "invoice-zanzibar", "sticky_key": "user-7", "source": "ci"}
            if rng.random() < 0.5:
                run |= {"success": False, "error": f"LookupError: Wilhelmina of {CUSTOMER} has no contract 88213377"}
        yield run


@pytest.fixture(scope="module")
def shop_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("erasure") / "home"
    events = [*traffic.steering(["shop", "other"]), *runs(900), *traffic.runs(200, ["other"], seed=5)]
    failure = next(it for it in events if CUSTOMER in it.get("error", ""))
    events += [
        {"type": "lesson_added", "agent": "shop", "text": f"Ask {CUSTOMER} for a purchase order."},
        {"type": "run_marked", "agent": "shop", "run_id": failure["run_id"], "mark": "false-fail", "note": "zanzibar"},
        {"agent": "shop", "run_id": "quote", "success": False, "error": f"globex shares a site with {CUSTOMER}"},
    ]
    rejected = [
        Rejection.of(json.dumps({"context": {"customer": name}}).encode(), "success: required", "a file", f"bad-{at}")
        for at, name in enumerate((CUSTOMER, "globex"))
    ]
    with open_store(Settings(home=home)) as store:
        fields = [it | {"event_id": f"e{at}"} if "type" in it else it for at, it in enumerate(events)]
        store.log.append([*map(parse_fields, fields), *rejected])
        store.learn()
    return home


@pytest.fixture
def shop(strop, shop_home, embedded_home):
    shutil.copytree(shop_home, embedded_home, symlinks=True)
    return strop


def standing():
    queries = (
        "SELECT agent, run_id, success, strategy, cost_usd, pattern_id FROM runs ORDER BY agent, place",
        "SELECT decision_id, kind, strategy FROM decisions"
        " WHERE kind NOT IN ('runs_erased', 'lesson_retired') ORDER BY agent, seq",
        "SELECT * FROM strategies ORDER BY agent",
        "SELECT agent, pattern_id, count FROM patterns ORDER BY agent, pattern_id",
        "SELECT * FROM runs WHERE context['customer'] = 'globex' OR agent = 'other' ORDER BY agent, place",
    )
    with open_store() as store:
        store.refresh()
        return [store.query(query) for query in queries]


def leaks(home):
    return places_holding(home, *PRIVATE)


def test_a_customer_leaves_the_snapshots_of_earlier_rules(shop, embedded_home, monkeypatch):
    monkeypatch.setattr(versions, "RULES_VERSION", versions.RULES_VERSION + 1)
    shop.output(*ERASE)
    assert leaks(embedded_home) == {}


def test_a_customer_leaves_every_file_and_all_else_stands(shop, embedded_home):
    before = standing()
    assert leaks(embedded_home).keys() == set(PRIVATE)
    (count,) = shop.sql(f"SELECT count() AS n FROM runs WHERE context['customer'] = '{CUSTOMER}'")

    erased = shop.json(*ERASE, "--note", "ticket 12")
    assert (erased["agents"], erased["rejected"]) == ([{"agent": "shop", "runs": count["n"]}], 1)
    assert (leaks(embedded_home), standing()) == ({}, before)
    assert shop.sql("SELECT agent, runs, rejected, note FROM erasures ORDER BY agent") == [
        {"agent": "", "runs": 0, "rejected": 1, "note": "ticket 12"},
        {"agent": "shop", "runs": count["n"], "rejected": 0, "note": "ticket 12"},
    ]
    assert len(shop.sql("SELECT 1 FROM rejected_events WHERE raw LIKE '%globex%'")) == 1
    verdict = shop.json("replay", "--verify")
    derived = len(shop.sql("SELECT 1 FROM decisions WHERE agent = 'other'")) + len(erased["decisions"])
    assert (verdict["decisions"] - verdict["sealed"], verdict["tables_checked"]) == (derived, True)


def test_nothing_brings_it_back_and_learning_goes_on(shop, embedded_home, monkeypatch, tmp_path):
    shop.output(*ERASE)
    shop.ingest(runs(900))
    with open_store() as store:
        store.log.append([parse_fields(run) for run in runs(900)])
    shop.ingest(runs(300, seed=2, customers=["globex"]))
    expected = shop.contents()
    assert len(expected["runs"]) == 1_401
    shop.output("rebuild")
    assert (shop.contents(), leaks(embedded_home)) == (expected, {})

    (export := tmp_path / "export.jsonl").write_text(shop.output("export"))
    assert shop.json("replay", "--verify", export)["sealed"] > 0
    monkeypatch.setenv("STROP_HOME", str(moved := tmp_path / "moved"))
    shop.output("restore", export)
    shop.ingest(runs(900))
    assert (shop.contents(), leaks(moved), shop.call("replay", "--verify").code) == (expected, {}, 0)


@pytest.mark.parametrize(
    ("owner", "step"), [(SqliteLog, "seal"), (loading, "merge_away_old_rows"), (erasure, "record_erasures")]
)
def test_an_erasure_that_was_interrupted_can_be_run_again(shop, embedded_home, monkeypatch, owner, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = standing()
    with monkeypatch.context() as patch:
        patch.setattr(owner, step, interrupt)
        assert shop.call(*ERASE).code == 130
    assert shop.call("replay", "--verify").code == 0
    shop.output(*ERASE)
    assert (leaks(embedded_home), standing(), shop.call("replay", "--verify").code) == ({}, before, 0)
    assert len(shop.sql("SELECT 1 FROM erasures WHERE agent = 'shop' AND runs > 200")) == 1


def test_a_sticky_key_a_run_and_an_agent_can_each_be_erased(shop, embedded_home):
    shop.output("erase", "--key", "user-7", "--yes")
    assert (places_holding(embedded_home, "Wilhelmina"), len(shop.sql("SELECT 1 FROM runs"))) == ({}, 1_101)
    shop.ingest([{"agent": "other", "run_id": "call-ottoline", "success": False, "error": "Marmaduke hung up"}])
    assert shop.json("erase", "--run", "call-ottoline", "--yes")["agents"] == [{"agent": "other", "runs": 1}]
    assert places_holding(embedded_home, "Marmaduke", "ottoline") == {}
    shop.output("erase", "--agent", "shop", "--yes")
    assert shop.sql("SELECT DISTINCT agent FROM runs WHERE notEmpty(context)") == [{"agent": "other"}]
    assert shop.call("replay", "--verify").code == 0


LONG_NAME = "Société des Ateliers de Construction Mécanique du Val de Loire et de Touraine"


@pytest.mark.parametrize("value", ["山田商事", "Müller & Söhne / Köln", "Торговый дом Ромашка", LONG_NAME])
def test_a_value_leaves_the_urls_and_json_that_other_runs_quote(strop, embedded_home, value):
    escaped = [quote(value), quote(value, safe=""), quote_plus(value), json.dumps(value)[1:-1]]
    quoting = [
        {"agent": f"proxy-{at}", "success": False, "error": f"HTTP 404 for /find?name={text}&page=2"}
        for at, text in enumerate(escaped)
    ]
    strop.ingest([*quoting, {"agent": "shop", "success": True, "context": {"customer": value}}])
    assert places_holding(embedded_home, *escaped[:3]).keys() == set(escaped[:3])
    strop.output("erase", "--context", f"customer={value}", "--yes")
    errors = strop.sql("SELECT error FROM runs WHERE agent != 'shop'")
    assert [PSEUDONYM.sub("X", it["error"]) for it in errors] == ["HTTP 404 for /find?name=X&page=2"] * 4
    assert places_holding(embedded_home, *escaped) == {}
    strop.output("replay", "--verify")


@pytest.mark.parametrize("quoted", [quote("Müller GmbH"), "MÜLLER GMBH"])
def test_a_value_is_found_in_state_and_held_traces_in_any_case_and_in_escapes(quoted):
    stored = msgspec.msgpack.encode([2**63, f"HTTP 404 for /find?name={quoted}", b"\xff\xc3"])
    assert Selection("context", "Müller GmbH", "customer").is_in_bytes(stored)
    assert not Selection("context", "Möller GmbH", "customer").is_in_bytes(stored)


def test_spaces_and_accents_hide_no_run_and_other_spellings_are_named(strop, embedded_home):
    same = ["Müller GmbH", " Müller GmbH ", normalize("NFD", "Müller GmbH")]
    contexts = [*({"customer": it} for it in [*same, "müller gmbh", "müller gmbh"]), {"reseller": "Müller GmbH"}]
    strop.ingest([{"agent": "shop", "success": False, "error": "No deal", "context": it} for it in contexts])
    strop.ingest([{"agent": "shop", "success": False, "error": "Müller GmbH has left", "context": contexts[0]}])
    export = strop.output("export")

    mistyped = strop.call("erase", "--context", "Customer=Müller GmbH", "--yes")
    assert (mistyped.code, "4 runs: --context 'customer=Müller GmbH'" in mistyped.out) == (1, True)
    assert strop.output("export") == export
    erased = strop.json("erase", "--context", "customer = Müller GmbH", "--yes")
    assert erased["agents"] == [{"agent": "shop", "runs": 4}]
    assert erased["similar"] == {"customer=müller gmbh": 2, "reseller=Müller GmbH": 1}
    for pair in erased["similar"]:
        strop.output("erase", "--context", pair, "--yes")
    assert places_holding(embedded_home, "ller GmbH", "ller gmbh") == {}


def test_an_address_is_erased_in_whatever_case_it_came(strop):
    addresses = ["Ada@Example.com", "ada@example.com ", "bob@example.com"]
    strop.ingest([{"agent": "shop", "success": True, "context": {"user": it}} for it in addresses])
    assert strop.json("erase", "--context", "user=ADA@example.com", "--yes")["agents"] == [{"agent": "shop", "runs": 2}]


def test_a_strategy_whose_name_spells_an_erased_word_in_escapes_stays(strop):
    run = {"agent": "shop", "success": False}
    strop.ingest([run | {"run_id": "gone", "error": "no crème left"}, run | {"strategy": "cr%C3%A8me"}])
    strop.output("erase", "--run", "gone", "--yes")
    assert "cr%C3%A8me" in strop.output("status", "--all", "--json")


@pytest.mark.parametrize("value", ["new", "default"])
def test_a_value_that_is_also_a_name_changes_no_strategy(strop, value):
    events = traffic.fleet(400, agents=1)
    strop.ingest([it | {"context": {"customer": value}} if at % 2 and at > 2 else it for at, it in enumerate(events)])
    strategies = strop.sql("SELECT * FROM strategies"), strop.json("replay")[0]["standing"]["strategies"]
    result = strop.call("erase", "--context", f"customer={value}", "--yes")
    assert (result.code, "use it as a name" in result.err) == (0, True)
    assert strop.sql("SELECT 1 FROM runs WHERE context['customer'] != ''") == []
    assert (strop.sql("SELECT * FROM strategies"), strop.json("replay")[0]["standing"]["strategies"]) == strategies
    assert strategies[0][0]["strategy"] == "new"


def test_it_shows_what_it_would_remove_and_needs_a_yes(shop, embedded_home):
    export = shop.output("export")
    refusal = shop.call(*ERASE[:-1])
    assert (refusal.code, "shop: " in refusal.err, "--yes" in refusal.err) == (2, True, True)
    assert "Would erase" in shop.output(*ERASE, "--dry-run")
    assert "must not hold" in shop.call(*ERASE, "--note", f"for {CUSTOMER}").err
    assert "KEY=VALUE" in shop.call("erase", "--context", CUSTOMER, "--yes").err
    assert "Nothing in the store matches" in shop.output("erase", "--context", "customer=nobody-at-all", "--yes")
    assert shop.output("export") == export


def test_a_store_of_the_last_release_can_be_erased_from(strop, embedded_home):
    unpack(Path(__file__).parents[1] / "fixtures" / "store-2", embedded_home)
    strop.ingest([{"agent": "newcomer", "success": True}])
    (run,) = strop.sql("SELECT agent, error FROM runs WHERE error != '' ORDER BY agent, place LIMIT 1")
    before = standing()[:3]
    strop.output("erase", "--agent", run["agent"], "--yes")
    assert strop.sql(f"SELECT DISTINCT error FROM runs WHERE agent = '{run['agent']}' AND error != ''") == [
        {"error": erasure.ERASED}
    ]
    assert standing()[:3] == before
    strop.output("replay", "--verify")
