"""The tasks. `strop train` names the strategy in STROP_STRATEGY."""

import os

import readers

read = getattr(readers, os.environ.get("STROP_STRATEGY", "balanced"))


def test_plain() -> None:
    assert read('{"city": "Oslo"}') == {"city": "Oslo"}


def test_in_prose() -> None:
    assert read('Here it is: {"city": "Oslo"}. Anything else?') == {"city": "Oslo"}


def test_trailing_comma() -> None:
    assert read('{"days": [1, 2,],}') == {"days": [1, 2]}


def test_cut_short() -> None:
    assert read('{"trip": {"city": "Oslo"') == {"trip": {"city": "Oslo"}}


def test_text_is_untouched() -> None:
    assert read('{"note": "it\'s [a, ] list"}') == {"note": "it's [a, ] list"}
