import subprocess
import sys
from pathlib import Path


def test_the_demo_ranks_public_runs_and_applies_a_live_winner_and_learns_a_route(tmp_path):
    demo = Path(__file__).parents[2] / "examples/demo/demo.py"
    output = subprocess.run([sys.executable, demo], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    for expected in (
        "244 new",
        "Syntax error",
        "Ranking",
        "lenient was applied",
        "Saves per 1,000",
        "Verified",
        "strop serve",
    ):
        assert expected in output
