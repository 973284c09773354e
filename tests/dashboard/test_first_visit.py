"""What an empty store shows."""

import shlex
import subprocess
import sys

import pytest

from strop.server.dashboard.routes import PAGES
from tests.dashboard.scene import found_in, text_of
from tests.support.server import serving


@pytest.fixture(autouse=True)
def no_ticks(monkeypatch):
    monkeypatch.setattr("strop.server.scheduler.watch", lambda _, stop: None)


def commands_on(server, address):
    return found_in(server.get(address), r"<code>([^<]*)</code><button")


def test_empty_pages_say_how_to_begin_and_their_commands_fill_them_from_any_folder(strop, tmp_path, monkeypatch):
    with serving() as server:
        for path in PAGES.keys() - {"/agent", "/experiment", "/pattern", "/decision", "/comparison"}:
            assert found_in(
                server.get(path), r'class="empty">\s*<p><strong>(No(?!thing matches)[^<]*)</strong></p>\s*<p>'
            ), path
        (elsewhere := tmp_path / "elsewhere").mkdir()
        monkeypatch.delenv("STROP_HOME")
        script = f'strop() {{ {shlex.quote(sys.executable)} -m strop "$@"; }}; ' + " && ".join(commands_on(server, "/"))
        subprocess.run(["bash", "-c", script], check=True, cwd=elsewhere)
        assert "1 run" in text_of(server.get("/"))
        assert "No experiments yet" in text_of(server.get("/experiments?agent=support"))
        assert not (elsewhere / ".strop").exists()
