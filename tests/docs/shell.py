"""Runs a page's shell block in bash. Its `strop` commands are handed back to this process, which is far quicker."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from unittest.mock import patch

from typer.main import get_command

from strop.cli.main import app
from tests.docs.pages import ROOT

# Nothing else is on the path, so a command that is neither here nor in NOT_RUN fails its page.
TOOLS = ("cat", "curl", "gzip", "head", "openssl")

PRELUDE = """
set -eo pipefail
python() { "$PYTHON" "$@"; }
pytest() { python -m pytest "$@"; }
strop() {
  printf '%s\\0' "$STROP_HOME" "$@" > "$EXCHANGE/arguments"
  echo >&$CALLS
  read -r -u $ANSWERS code
  cat "$EXCHANGE/out"
  return $code
}
"""


def parses(words):
    """The real command line takes these words, up to running the command."""
    command, words = get_command(app), words[words.index("strop") + 1 :]
    while words and words[0] in getattr(command, "commands", {}):
        command = command.commands[words.pop(0)]
    return command.make_context("strop", words)


def _has_target(words):
    return f"\n{words[1]}:" in (ROOT / "Makefile").read_text()


def _has_module(words):
    return find_spec(words[2])


def _has_script(words):
    return os.access(ROOT / words[0], os.X_OK)


def _syntax_only(_words):
    return True


# The lines that a test cannot run, and what is checked instead. Bash checks the syntax of all.
NOT_RUN = {
    # They never end.
    r"strop (serve|worker)\b": parses,
    # They take minutes, or would run these tests again.
    r"make ": _has_target,
    r"python -m benchmarks": _has_module,
    r"infra/with-stack ": _has_script,
    # It writes to the repository; test_reference.py compares what it would write.
    r"python -m tests.docs.generate": _has_module,
    # They need Docker, a network or a broker.
    r"docker run --rm strop ": parses,
    r"docker compose run --rm --no-deps server ": lambda words: parses(["strop", *words[6:]]),
    r"docker (build|compose up) ": _syntax_only,
    r"printf .*\| +kafka-console-producer.sh ": _syntax_only,
    # The tests already run in the environment that these make.
    r"git clone |cd strop$|python3? -m venv |(\.venv/bin/)?pip install ": _syntax_only,
    r"(source|\.) \.venv/bin/activate$": _syntax_only,
}


def runnable_part(script):
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    lines = []
    for line in script.replace("\\\n", " ").replace("|\n", "| ").split("\n"):
        check = next((check for start, check in NOT_RUN.items() if re.match(start, line.strip())), None)
        if check:
            assert check([word for word in shlex.split(line, comments=True) if word != "&"]), line
        else:
            lines.append(line)
    return "\n".join(lines)


def run_in_bash(script, strop):
    """Returns what it printed. Any command that fails, fails the test."""
    exchange = strop.folder / "exchange"
    if not exchange.exists():
        exchange.mkdir()
        for tool in TOOLS:
            (exchange / tool).symlink_to(shutil.which(tool))
    (calls, to_calls), (from_answers, answers) = os.pipe(), os.pipe()
    own = {"PATH": exchange, "EXCHANGE": exchange, "PYTHON": sys.executable, "CALLS": to_calls, "ANSWERS": from_answers}
    environment = os.environ | {name: str(value) for name, value in own.items()} | {"no_proxy": "*"}
    command, errors = [shutil.which("bash"), "-c", PRELUDE + runnable_part(script)], []
    with (exchange / "printed").open("w") as printed:
        streams = {"stdin": subprocess.DEVNULL, "stdout": printed, "stderr": printed}
        bash = subprocess.Popen(command, env=environment, pass_fds=(to_calls, from_answers), **streams)
    os.close(to_calls)
    os.close(from_answers)
    with bash, os.fdopen(calls) as waiting, os.fdopen(answers, "w", buffering=1) as answering:
        for _ in waiting:
            home, *arguments = (exchange / "arguments").read_text().split("\0")[:-1]
            with patch.dict(os.environ, STROP_HOME=home):
                result = strop.call(*arguments)
            errors.append(result.err)
            (exchange / "out").write_text(result.out, "utf-8")
            print(result.code, file=answering)
    output = (exchange / "printed").read_text("utf-8")
    assert bash.returncode == 0, f"{script}\n{output[-2000:]}{''.join(errors)}"
    return output
