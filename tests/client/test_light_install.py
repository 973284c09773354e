"""`pip install ./client`, alone in an environment outside the checkout."""

import os
import subprocess
import sys
import venv
from pathlib import Path
from textwrap import dedent

import pytest

from tests.support.programs import needs_program
from tests.support.server import serving

ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / "examples" / "github" / "tests.yml"
AGENT = """
    import importlib.util, random, time
    from strop_client import Client

    assert not any(map(importlib.util.find_spec, ["numpy", "pyarrow", "river", "faust", "chdb", "aiokafka", "typer"]))
    client = Client("shop", wait=60)
    for count in range(1, 5_000):
        with client.run(duration_ms=100) as run:
            assigned = run.assign("quick")
            run.success = random.random() < assigned.config.get("skill", 0.3)
        if not assigned.experiment:
            break
        if count % 50 == 0:
            assert client.flush(60)
            time.sleep(0.1)
    print(assigned.strategy)
"""
REPORT = '<testsuite><testcase name="pays"/><testcase name="ships">{}</testcase></testsuite>'


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("light")
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", ROOT / "client"], check=True)
    return folder


def test_it_is_small_closes_the_loop_and_serves_a_ci_job(environment, tmp_path):
    assert sum(it.stat().st_blocks * 512 for it in (environment / "lib").rglob("*")) < 30e6

    def bash(script, token, **variables):
        path = f"{environment / 'bin'}:{os.defpath}"
        variables |= {"PATH": path, "STROP_URL": server.url, "STROP_TOKEN": token}
        done = subprocess.run(["bash", "-ec", script], cwd=work, env=variables, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout + done.stderr

    (work := tmp_path / "work").mkdir()
    with serving(trusts_loopback=False) as server:
        operator, reporter = server.token("operator"), server.token("reporter", agents=["shop"])
        start = """strop experiment start e quick careful --agent shop --config 'careful={"skill": 0.95}'"""
        assert bash(f"strop policy set --agent shop --auto-apply; {start}", operator)[0] == 0
        (work / "agent.py").write_text(dedent(AGENT))
        assert bash("python agent.py", reporter, STROP_HOME=str(tmp_path / "spool")) == (0, "careful\n")

        last_step = dedent(WORKFLOW.read_text().rpartition("run: |\n")[2])
        for status, (revision, outcome) in enumerate([("aaa", ""), ("bbb", '<failure message="no parcel"/>')]):
            (work / "report.xml").write_text(REPORT.format(outcome))
            ci = {"CI": "true", "GITHUB_SHA": revision, "GITHUB_RUN_ID": revision, "RUNNER_STATUS": str(status)}
            code, output = bash(last_step, reporter, **ci)
            assert (code, "2 new" in output) == (status, True), output
        code, output = bash("strop compare aaa bbb --agent shop --check", reporter)
        assert (code, "ships" in output) == (0, True), output
        code, output = bash("strop status; strop patterns; strop sql 'SELECT count() FROM runs'", operator)
        assert (code, "no parcel" in output) == (0, True), output
        code, output = bash("STROP_URL= strop status", operator)
        assert (code, "full install" in output) == (2, True), output
    assert sorted(it.name for it in work.iterdir()) == ["agent.py", "report.xml"]


@needs_program("actionlint")
def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", WORKFLOW], check=True)
