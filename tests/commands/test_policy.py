import json
import subprocess
import sys
from pathlib import Path

import pytest

from strop_schemas.errors import BadEvent
from strop_schemas.json_codec import parse_fields
from strop_schemas.policy import DEFAULT_POLICY, Policy
from strop_schemas.policy.profiles import PROFILES
from strop_schemas.policy.table import settings_table

COLUMNS = "cycle_seconds auto_apply min_confidence min_success pattern_count pattern_confidence min_sample retries"


def test_the_profiles_are_the_documented_ones():
    assert {name: [profile[column] for column in COLUMNS.split()] for name, profile in PROFILES.items()} == {
        "default": [3600, False, 0.9, 0.8, 5, 0.7, 100, 3],
        "aggressive": [1800, True, 0.95, 0.9, 3, 0.6, 50, 3],
        "development": [300, False, 0.9, 0.8, 5, 0.7, 10, 2],
    }


def test_the_docs_list_every_setting():
    docs = (Path(__file__).parents[2] / "docs" / "policy.md").read_text(encoding="utf-8")
    assert settings_table() in docs, "paste the output of `python -m strop_schemas.policy.table` into docs/policy.md"


def test_a_profile_in_an_event_is_logged_as_its_numbers():
    event = parse_fields({"type": "policy_set", "agent": "a", "profile": "aggressive", "retries": 1})
    assert event.changes == PROFILES["aggressive"] | {"retries": 1}
    with pytest.raises(BadEvent, match="one of default, aggressive, development"):
        parse_fields({"type": "policy_set", "agent": "a", "profile": ["fast"]})


def test_flags_win_over_the_file_and_the_file_over_its_profile(strop, tmp_path):
    assert strop.json("policy", "show") == DEFAULT_POLICY.model_dump(mode="json")
    file = tmp_path / "policy.toml"
    file.write_text(
        'profile = "aggressive"\nretries = 5\nmin_sample = 60\n'
        '[[pattern_categories]]\nname = "quota"\nphrases = ["over"]'
    )
    (decision,) = strop.json("policy", "set", file, "--agent", "a", "--min-sample", "70", "--no-auto-apply")
    shown = strop.json("policy", "show")
    assert decision["evidence"]["policy"] == shown
    assert [shown[name] for name in ("cycle_seconds", "retries", "min_sample", "auto_apply")] == [1800, 5, 70, False]
    assert shown["pattern_categories"][0]["name"] == "quota"
    assert "profile" not in json.loads(strop.sql("SELECT body FROM events")[0]["body"])
    assert "already in force" in strop.output("policy", "set", "--retries", "5")


def test_all_writes_an_event_for_each_agent(strop):
    strop.ingest([{"agent": name, "success": True} for name in "xyz"])
    assert "name the agent" in strop.call("policy", "set", "--auto-apply").err
    assert "Changed 3 of 3 agents" in strop.output("policy", "set", "--all", "--auto-apply")
    assert [it["auto_apply"] for it in strop.json("policy", "show", "--all").values()] == [True] * 3
    assert strop.output("policy", "show", "--all").count("auto_apply = true") == 3
    assert "no agent is named" in strop.call("policy", "show", "--agent", "w").err


@pytest.mark.parametrize(
    ("flags", "toml", "cause"),
    [
        (["--min-confidence", "1"], None, "min_confidence must be a number at least 0.5 and below 1, got '1'"),
        (["--min-success", "nan"], None, "min_success must be a number at least 0 and below 1"),
        (["--retries", "1.5"], None, "retries must be a whole number from 0 to 10"),
        (["--pattern-categories", "{"], None, "must be a list in JSON"),
        (["--profile", "fast"], None, "profile must be one of"),
        ([], None, "give a setting"),
        ([], b"retries = true", "retries must be a whole number from 0 to 10"),
        ([], b"min_sampel = 5", "did you mean min_sample?"),
        ([], b'agent = "other"', "agent is not a known setting"),
        ([], b"retries = ", "is not TOML"),
        ([], b"\xff\xfe", "is not TOML"),
    ],
)
def test_a_bad_value_is_refused_in_one_line_and_nothing_is_logged(strop, tmp_path, embedded_home, flags, toml, cause):
    if toml:
        (tmp_path / "bad.toml").write_bytes(toml)
    result = strop.call("policy", "set", "--agent", "a", *flags, *[tmp_path / "bad.toml"] * bool(toml))
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert cause in result.err
    assert not embedded_home.exists()


def test_every_setting_has_a_flag_and_other_help_needs_no_pydantic(strop):
    usage = strop.output("policy", "set", "--help")
    assert all(f"--{name.replace('_', '-')}" in usage for name in Policy.model_fields)
    script = (
        "import sys; from strop.cli.main import app\n"
        "app(['--help'], standalone_mode=False); assert 'pydantic' not in sys.modules\n"
        # Typer itself loads pydantic once it has an option to convert, so from here on only the models can be avoided.
        "for command in ('policy', 'status'): app([command, '--help'], standalone_mode=False)\n"
        "assert 'strop_schemas.policy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
