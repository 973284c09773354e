"""An agent that is assigned, improved, degraded and rolled back while it runs. Start `strop worker` first.

The model is simulated. The same program runs embedded, and on Kafka with an operator's settings.
"""

import random
import subprocess
import sys
import time
from collections.abc import Callable

import strop

SUCCESS_RATES = {"small": 0.75, "large": 0.95}
MOST_SECONDS = 120

client = strop.Client("support", source="production")
chance = random.Random(1)


def handle_ticket() -> strop.Assignment:
    """All that the agent does. It knows nothing of experiments."""
    with client.run(f"ticket-{chance.randrange(40)}") as run:
        assigned = run.assign("quick", {"model": "small"})
        time.sleep(0.002)
        if chance.random() > SUCCESS_RATES[assigned.config["model"]]:
            run.fail("The answer did not resolve the ticket")
    return assigned


def work_until(outcome: str, is_reached: Callable[[strop.Assignment], bool]) -> None:
    deadline, runs = time.monotonic() + MOST_SECONDS, 1
    while not is_reached(assigned := handle_ticket()):
        runs += 1
        if time.monotonic() > deadline:
            sys.exit(f"not {outcome} after {runs} runs: is `strop worker` running?")
    print(f"{outcome} after {runs} runs: {assigned.strategy} {assigned.config}")


def as_operator(*command: str) -> None:
    subprocess.run([sys.executable, "-m", "strop", *command, "--agent", "support"], check=True, stdout=subprocess.PIPE)


work_until("started", lambda it: True)

as_operator("policy", "set", "--auto-apply")
experiment = f"larger-model-{time.time_ns() // 10**9}"
as_operator("experiment", "start", experiment, "quick", "careful", "--config", 'careful={"model": "large"}')
work_until("assigned", lambda it: it.strategy == "careful")
work_until("improved", lambda it: it.strategy == "careful" and it.experiment is None)

SUCCESS_RATES["large"] = 0.3
print("degraded: the large model now fails most tickets")
work_until("rolled back", lambda it: it.strategy == "quick" and it.experiment is None)
