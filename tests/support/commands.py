"""Calls the `strop` command in this process, which is far quicker than starting one."""

import json
from typing import NamedTuple

import pytest

from strop.cli.main import main
from tests.support.stores import contents


class Result(NamedTuple):
    code: int
    out: str
    err: str


class Strop:
    """Bound to whichever store the environment names. The fixtures `strop` and `cluster` set that up."""

    def __init__(self, folder, capture):
        self.folder, self._capture = folder, capture

    def call(self, *arguments):
        self._capture.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Result(exit_.value.code or 0, *self._capture.readouterr())

    def output(self, *arguments):
        result = self.call(*arguments)
        assert result.code == 0, result
        return result.out

    def json(self, *arguments):
        return json.loads(self.output(*arguments, "--json"))

    def write(self, events, name="events.jsonl"):
        path = self.folder / name
        path.write_text("".join(json.dumps(event) + "\n" for event in events), encoding="utf-8")
        return path

    def ingest(self, events):
        """Events without an agent are agent "a"'s."""
        return self.output("ingest", "--operator", "--agent", "a", self.write(events))

    def sql(self, query):
        return [json.loads(line) for line in self.output("sql", query, "--format", "jsonl").split("\n") if line]

    def contents(self):
        return contents(self.sql)
