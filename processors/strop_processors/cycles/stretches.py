"""An agent's runs, summed over the stretches that are compared: all, baseline, latest and this cycle's."""

from strop_processors.cycles.tally import NO_RUNS, Tally

BLOCK_RUNS = 250
RECENT_RUNS = 500


class Stretches:
    """Runs are counted in a block, which is added to each stretch when it closes. Runs are numbered from 0."""

    __slots__ = ("baseline", "baseline_is_set", "baseline_start", "cycle", "recent", "total")

    def __init__(self) -> None:
        self.total = self.baseline = self.cycle = NO_RUNS
        self.recent: list[Tally] = []
        self.baseline_start = 0
        self.baseline_is_set = False

    def close(self, block: Tally, baseline_runs: int) -> int:
        """Takes the block over, and returns how many runs the next one holds."""
        if block.runs:
            self.total, self.cycle = Tally.of((self.total, block)), Tally.of((self.cycle, block))
            if not self.baseline_is_set:
                self.baseline = Tally.of((self.baseline, block))
            if self.recent and self.recent[-1].runs < BLOCK_RUNS:
                block = Tally.of((self.recent.pop(), block))
            self.recent.append(block)
            while sum(part.runs for part in self.recent[1:]) >= RECENT_RUNS:
                del self.recent[0]
        self.baseline_is_set |= self.baseline.runs >= baseline_runs
        return BLOCK_RUNS if self.baseline_is_set else min(BLOCK_RUNS, baseline_runs - self.baseline.runs)

    def restart_baseline(self) -> None:
        self.baseline, self.baseline_start, self.baseline_is_set = NO_RUNS, self.total.runs, False

    def holding(self, number: int) -> list[Tally]:
        """The stretches that hold the closed run with this number."""
        found, end = [self.total], self.total.runs
        if self.baseline_start <= number < self.baseline_start + self.baseline.runs:
            found.append(self.baseline)
        if number >= end - self.cycle.runs:
            found.append(self.cycle)
        for part in reversed(self.recent):
            if end - part.runs <= number < end:
                found.append(part)
            end -= part.runs
        return [tally for tally in found if tally.runs]
