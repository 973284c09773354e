"""Apache Kafka's jars, fetched once with Maven."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from infra.stack.server import REPOSITORY, StackError

_POM = REPOSITORY / "infra" / "pom.xml"


def require_program(program: str, package: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise StackError(f"{program} is not on PATH; install {package} to run Apache Kafka")
    return path


def kafka_classpath() -> str:
    """The broker's and tools' classpath. Maven runs only when pom.xml has changed or a jar has gone."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "strop"
    cache.mkdir(parents=True, exist_ok=True)
    saved = cache / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:16]}.classpath"
    with FileLock(cache / "kafka.lock"):
        if not (saved.exists() and all(Path(jar).is_file() for jar in saved.read_text().split(os.pathsep))):
            _resolve_into(saved)
        return saved.read_text()


def _resolve_into(saved: Path) -> None:
    maven = require_program("mvn", "Maven")
    print("with-stack: fetching Apache Kafka with Maven (first run only)", file=sys.stderr)
    partial = saved.with_suffix(".partial")
    result = subprocess.run(
        [maven, "-B", "-q", "-f", _POM, "dependency:build-classpath", f"-Dmdep.outputFile={partial}"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        output = (result.stdout + result.stderr).splitlines()
        cause = next((line for line in output if "ERROR" in line), " ".join(output))
        raise StackError(f"Maven could not fetch Apache Kafka: {cause}")
    partial.replace(saved)
