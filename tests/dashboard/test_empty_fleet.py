"""The first visit, in real Chromium, on each store."""

import os
import shlex
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.dashboard.scene import pass_time, served_scene


@pytest.fixture(params=[pytest.param(False, id="embedded"), pytest.param(True, id="kafka", marks=pytest.mark.kafka)])
def server(request, browser, tmp_path_factory):
    with served_scene(tmp_path_factory.mktemp("home"), list, on_kafka=request.param) as served:
        yield served


def test_the_commands_of_an_empty_fleet_fill_it_from_any_folder(page, tmp_path):
    page.goto("/")
    commands = page.locator(".empty code").all_inner_texts()
    script = f'strop() {{ {shlex.quote(sys.executable)} -m strop "$@"; }}; ' + " && ".join(commands)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("STROP_")}
    (elsewhere := tmp_path / "elsewhere").mkdir()
    subprocess.run(["bash", "-c", script], check=True, cwd=elsewhere, env=environment)
    pass_time(page)
    expect(page.get_by_role("main")).to_contain_text("1 run")
    assert not (elsewhere / ".strop").exists()
