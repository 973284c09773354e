from tests.support.histories import loop_runs, runs_of

CHANGES = {
    "v1": {"change_kind": "pattern", "change_target": "task-0*"},
    "v2": {"change_kind": "general", "change_target": "task-1?, task-99"},
    "v3": {"change_kind": "general"},
}


def test_a_loop_and_two_of_its_revisions(strop):
    assert "Nothing to compare" in strop.output("convergence")
    strop.ingest(run | {"context": CHANGES.get(run["revision"])} for run in loop_runs([(9, 0), (7, 6), (10, 9)]))

    (loop,) = strop.json("convergence")
    assert [(row["ratio"], row["reading"]) for row in loop["revisions"]] == [
        (None, "improving"),
        (7 / 6, "stalling"),
        (10 / 9, "converged"),
    ]
    assert [row["interference"] for row in loop["revisions"]] == [[], [f"task-{n}" for n in range(94, 99)], None]
    assert [(row["change_kind"], row["fixes"], row["regressions"]) for row in loop["kinds"]] == [
        ("pattern", 9, 0),
        ("general", 17, 15),
    ]
    (residual,) = loop["residual"]
    assert (residual["failures"], residual["failures_before"], residual["category"]) == (19, 20, "assertion")
    assert "a: converged. Stop iterating" in strop.output("convergence")

    assert loop["baseline"] == {"revision": "v0", "success": 0.7}

    assert [strop.call("compare", *sides, "--check").code for sides in (("v1", "v0"), ("v2", "v1"))] == [1, 0]
    strop.ingest(runs_of("P", "task-50", revision="new"))
    assert "a: unknown. Not known yet: new has not run 99 of the 100 tasks of v3" in strop.output("convergence")
    barely_run = strop.call("compare", "v3", "new", "--check")
    assert (barely_run.code, "fewer than half" in barely_run.out) == (1, True)
    assert "26 did better and 15 worse" in strop.output("compare", "v0", "v3")
    moved = strop.json("compare", "v0", "v3")["moved"]
    assert [(it["before"], it["after"]) for it in moved] == [(1, 0)] * 15 + [(0, 1)] * 26
    assert len(strop.json("compare", "v0", "v3", "--target", "task-9*")["interference"]) == 5
    for target in "category:assertion", f"pattern:{residual['pattern_id'][:6]}":
        assert strop.json("compare", "v0", "v3", "--target", target)["interference"] == []
    for sides, cause in {
        ("v0", "v9"): "'v9' names no one",
        ("v", "v1"): "'v' names no one",
        ("v0", "v0"): "differ",
    }.items():
        refusal = strop.call("compare", *sides)
        assert (refusal.code, cause in refusal.err) == (2, True), refusal


def test_strategies_and_their_factors(strop):
    cells = {("big", "json"): 60, ("big", "xml"): 60, ("small", "json"): 55, ("small", "xml"): 20}
    strop.ingest(
        run
        for (model, form), passes in cells.items()
        for n in range(80)
        for run in runs_of(
            "FP"[n < passes],
            f"t{n}",
            strategy=f"{model}-{form}",
            revision=f"{model}0123",
            context={"model": model, "format": form, "size": model, "n": n},
        )
    )
    comparison = strop.json("compare", "small-xml", "big-xml")
    assert (comparison["by"], comparison["fixes"], comparison["reading"]) == ("strategy", 40, "improving")
    assert strop.json("compare", "small0", "big0")["after"] == "big0123"
    assert "cannot be compared" in strop.call("compare", "small0", "big-xml").err

    effects = strop.json("compare", "model", "format", "--factors")["effects"]
    assert [(row["effect"], row["clear"]) for row in effects] == [
        (-45 / 160, True),
        (-35 / 160, True),
        (-35 / 80, True),
    ]
    assert strop.json("compare", "revision", "format", "--factors")["effects"][2]["effect"] == -35 / 80
    assert "'agent' has 1" in strop.call("compare", "agent", "format", "--factors").err
    assert "within the 80 tasks" in strop.output("compare", "model", "format", "--factors")
    for other, cause in {"size": "do not cross", "n": "more than 16", "absent": "has 0"}.items():
        assert cause in strop.call("compare", "model", other, "--factors").err
