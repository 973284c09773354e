"""Follows each page from top to bottom in a scratch folder, as its reader would."""

import json
import os
import re
import shutil
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

from strop import Client
from strop.app.policy import checked
from strop_schemas.json_codec import parse_fields
from tests.docs.pages import DOCS, PAGES, ROOT, blocks
from tests.docs.shell import run_in_bash
from tests.support.server import serving

CONTRIBUTING, TUTORIAL = ROOT / "CONTRIBUTING.md", DOCS / "tutorial.md"
WITH_CODE = [it for it in PAGES if it not in (CONTRIBUTING, TUTORIAL) and {kind for kind, _ in blocks(it)} - {"text"}]
SERVER = "http://127.0.0.1:8000"

# It needs Java and starts a broker. The fault tests stop and start servers in this way.
ONLY_COMPILED = ("from infra.stack import running_stack",)
# The store has had no change of rules, and the page's experiment has had no runs.
MAY_FIND_NOTHING = ("kind = 'rules_changed'", "experiment = 'prompt-v2'")

# What a page takes its reader to have.
READERS_FILES = {
    "labels.jsonl": '{"task": "tests.shop::test_checkout", "flaky": true}\n',
    "test_shop.py": "def test_checkout():\n    assert 2 + 2 == 4\n",
}


class Reader:
    """Has a method for each language that a block may have."""

    def __init__(self, strop, cleanup):
        self.strop, self.cleanup, self.names, self.server, self.printed = strop, cleanup, {}, None, []

    def follow(self, page):
        for language, text in blocks(page):
            if file := re.match(r"(?:#|--) ([\w/]+\.(?:py|sql))\n", text):
                Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(file[1]).write_text(text, "utf-8")
            else:
                getattr(self, language)(text)

    def text(self, _text):
        """Sample output, a formula or a diagram."""

    def sh(self, script):
        if "curl " in script:
            self.server = self.server or self.cleanup.enter_context(serving())
            assert set(re.findall(r"\w+://[\w.:]+", script)) == {SERVER}
            script = script.replace(SERVER, self.server.url).replace("curl ", "curl --silent --fail-with-body ")
        self.printed.append(run_in_bash(script, self.strop))

    def python(self, source):
        code = compile(source, "<the page's block>", "exec")
        if not source.startswith(ONLY_COMPILED):
            exec(code, self.names)
        for client in self.names.values():
            if isinstance(client, Client):
                client.close()
                assert (client.delivery().rejected, client.delivery().error) == (0, None)

    def sql(self, query):
        assert self.strop.sql(query) or any(part in query for part in MAY_FIND_NOTHING), f"no rows: {query}"

    def json(self, text):
        for value in map(json.loads, re.split(r"\n(?=\{)", text)):
            if "type" in value or "success" in value:
                parse_fields(value)

    def toml(self, text):
        Path("settings.toml").write_text(text, "utf-8")
        if "command" in tomllib.loads(text):
            assert self.strop.call("train", "status", "settings.toml").code == 0
        else:
            assert checked(tomllib.loads(text))

    def diff(self, text):
        lines, registry = text.splitlines(keepends=True), Path("processors/strop_processors/registry.py")
        before, after = "".join(it[1:] for it in lines if it[0] != "+"), "".join(it[1:] for it in lines)
        assert before in registry.read_text()
        registry.write_text(registry.read_text().replace(before, after))


@pytest.fixture
def reader(strop, tmp_path, monkeypatch):
    (tmp_path / "reader").mkdir()
    monkeypatch.chdir(tmp_path / "reader")
    with ExitStack() as cleanup:
        yield Reader(strop, cleanup)


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_every_block_runs(page, populated, reader, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    for name, text in READERS_FILES.items():
        Path(name).write_text(text)
    # The audit's script takes the export that its page has made.
    monkeypatch.setattr(sys, "argv", ["check.py", "audit.jsonl"])
    reader.follow(page)


def test_the_tutorial_ends_with_the_agent_on_the_winner(reader):
    reader.follow(TUTORIAL)
    recorded, compared, applied, checked = reader.printed
    assert "{'small': 800}" in recorded
    assert "Won by careful" in compared
    assert "{'large': 800}" in applied
    assert "careful replaces quick" in checked


def test_the_example_learner_passes_its_tests_in_a_copy_of_the_source(reader, monkeypatch):
    for folder in ("processors", "streams", "schemas", "tests/support"):
        shutil.copytree(ROOT / folder, folder)
    for file in ("pyproject.toml", "tests/conftest.py"):
        shutil.copy(ROOT / file, file)
    folders = [*(Path(folder).resolve() for folder in ("processors", "streams", "schemas")), ROOT]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)))
    reader.follow(CONTRIBUTING)
    assert "2 passed" in reader.printed[-1]
