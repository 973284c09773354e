import gzip
import re
import subprocess
import sys
from pathlib import Path

from tests.fixtures.make_store import FIXTURES, read_export


def test_the_manuals_recipe_gives_every_hash_and_id(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "audit.md").read_text(encoding="utf-8")
    (script,) = re.findall(r"(?s)```python\n(.*?)```", manual)
    fixture, export = FIXTURES / "store-1", tmp_path / "export.jsonl"
    export.write_bytes(gzip.decompress((fixture / "export.jsonl.gz").read_bytes()))
    done = subprocess.run([sys.executable, "-c", script, export], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{len(read_export(fixture)[1])} decisions hold\n", "")
