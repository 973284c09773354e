import random
import signal

import pytest

from tests.faults import faults
from tests.faults.crashing import STEPS
from tests.faults.scenes import AGENTS, EmbeddedScene


@pytest.fixture
def scene(tmp_path):
    with EmbeddedScene(tmp_path, random.Random(1)) as scene:
        yield scene
        scene.assert_equals_a_clean_run()


def test_work_resumes_after_a_kill_at_each_step_of_a_commit(scene):
    for moment in [("decisions", "before"), *((step, "after") for step in STEPS)]:
        assert faults.ingest_killed_in_commit(scene, moment) == -signal.SIGKILL


def test_a_full_disk_is_one_line_and_loses_nothing(scene):
    assert all(faults.disk_full(scene).startswith("strop: ") for _ in range(3))


def test_a_damaged_snapshot_is_made_again_from_the_log(scene):
    assert scene.ingest(scene.write(scene.next_piece())).wait() == 0
    for _ in range(2):
        faults.embedded_snapshot_corrupted(scene)
    assert scene.output.read_text().count("folding its log again") == 2


def test_eight_processes_ingest_and_query_at_once(scene):
    faults.eight_processes_at_once(scene)


def test_agents_that_do_not_fit_in_memory_decide_the_same_even_after_a_kill_within_a_batch(scene):
    scene.environment["STROP_STATE_MEMORY_MB"] = "2"
    crowd = [f"agent-{number}" for number in range(700)] + AGENTS * 30
    paths = [scene.write(event for _ in range(4) for event in scene.next_piece(crowd)) for _ in range(2)]
    assert scene.ingest(paths[0]).wait() == 0
    assert scene.ingest(paths[1], crash=("states", "after", 1)).wait() == -signal.SIGKILL
    assert scene.start("ingest", "--operator", *paths).wait() == 0
