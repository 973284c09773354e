"""The words that Strop itself writes into state, rows and decisions. They say nothing about anyone, and must stay."""

import ast
import re
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from strop_processors.erasure import WORD


class Vocabulary(NamedTuple):
    """In lower case."""

    # In the names of fields, kinds and statuses: replacing one would break what reads it.
    of_names: frozenset[str]
    # In those or in sentences.
    all: frozenset[str]


@cache
def vocabulary() -> Vocabulary:
    """Read from the source, so that a new learner need not list its words."""
    texts: set[str] = set()
    for package in ("strop_processors", "strop_schemas"):
        for path in Path(str(files(package))).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
            docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in docstrings:
                    texts.add(node.value)
                elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                    texts.add(node.target.id)
                elif isinstance(node, ast.keyword) and node.arg:
                    texts.add(node.arg)
    names = (text for text in texts if re.fullmatch(r"[\w-]+", text))
    return Vocabulary(*(frozenset(WORD.findall(" ".join(it).casefold())) for it in (names, texts)))
