"""Runs from strips such as "PPFP", and simulated histories whose truth is known."""

import math


def runs_of(strip, task="t", **fields):
    """A field that is a list has one value a run. Failures carry `error`, an assertion by default.

    They are tests, unless `source` is None.
    """
    error = fields.pop("error", "AssertionError: expected 3 but got 2")
    return [
        {"task": task, "success": letter == "P", "source": "ci"}
        | {name: value[at] if isinstance(value, list) else value for name, value in fields.items()}
        | ({} if letter == "P" else {"error": error[at] if isinstance(error, list) else error})
        for at, letter in enumerate(strip)
    ]


def simulated_label(rng, name, mended=0.2):
    """A `task_labelled` event. Half are flaky, and three in four of either sort also suffer real breakages.

    A breakage starts at a commit, and each later commit mends it with the chance `mended`.
    Flakes strike 2% to 50% of runs, and for a third of flaky tasks they come in bursts. A third of histories name no
    revision, a third have one run a commit, and a third run a commit up to three times.
    """
    flaky, length = rng.random() < 0.5, rng.randint(30, 150)
    rate = math.exp(rng.uniform(math.log(0.02), math.log(0.5))) if flaky else 0
    burst = rng.choice((0, 0, 0.4)) if flaky else 0
    breaks, style = rng.choice((0, 0.01, 0.02, 0.05)), rng.choice(("unnamed", "once", "reruns"))
    letters, revisions, broken, flaked = [], [], False, False
    while len(letters) < length:
        broken, revision = rng.random() < (1 - mended if broken else breaks), str(len(letters))
        for _ in range(rng.randint(1, 3) if style == "reruns" else 1):
            flaked = rng.random() < (max(rate, burst) if flaked else rate)
            letters.append("F" if broken or flaked else "P")
            revisions.append(revision)
    label = {"type": "task_labelled", "task": name, "flaky": flaky, "history": "".join(letters)}
    return label if style == "unnamed" else label | {"revisions": revisions}


def loop_runs(changes):
    """Revisions v0, v1, ... of 100 tasks, 30 of which fail at first. A change is (fixes, regressions)."""
    passes, runs = {f"task-{n:02}": n >= 30 for n in range(100)}, []
    for number, (fixes, regressions) in enumerate([(0, 0), *changes]):
        failing, passing = ([task for task in passes if passes[task] == outcome] for outcome in (False, True))
        for task in failing[:fixes] + passing[::-1][:regressions]:
            passes[task] = not passes[task]
        runs += [run for task in passes for run in runs_of("FP"[passes[task]], task, revision=f"v{number}")]
    return runs
