"""What the fixes and regressions of a revision say about the loop that made it."""

from strop_processors.convergence.comparison import Comparison
from strop_schemas.policy import Policy

IMPROVING, REGRESSING, STALLING, CONVERGED, UNKNOWN = "improving", "regressing", "stalling", "converged", "unknown"
ADVICE = {
    IMPROVING: "Keep going: changes still fix more than they break.",
    REGRESSING: "Revert or rework this change: it breaks more than it fixes.",
    STALLING: "Try a different kind of change: this one gained about as much as it lost.",
    CONVERGED: "Stop iterating: changes of this kind no longer gain more than they lose.",
    UNKNOWN: "Run more of the previous revision's tasks on this one.",
}
# Two-sided, 1%.
CLEAR_Z = 2.576


def direction(comparison: Comparison, policy: Policy) -> str:
    """A clear overall shift decides, even where noise hides which tasks moved. Otherwise the ratio does."""
    if abs(comparison.z) >= CLEAR_Z:
        return IMPROVING if comparison.z > 0 else REGRESSING
    fixes, regressions = len(comparison.fixed), len(comparison.regressed)
    if fixes and fixes >= policy.convergence_ratio * regressions:
        return IMPROVING
    if regressions and regressions >= policy.convergence_ratio * fixes:
        return REGRESSING
    return STALLING


def read(comparison: Comparison, tasks_before: int, stalls: int, policy: Policy) -> tuple[str, int]:
    """A revision's reading, and the stalls in a row after it, given those before it."""
    if 2 * comparison.tasks < tasks_before:
        return UNKNOWN, stalls
    reading = direction(comparison, policy)
    if reading != STALLING:
        return reading, 0
    return CONVERGED if stalls + 1 >= policy.convergence_stalls else STALLING, stalls + 1
