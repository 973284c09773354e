"""A small live agent that reads dates as people write them. Both of its strategies really run."""

import random
from datetime import date, timedelta

from dateutil import parser

import strop

SPELLINGS = ["%Y-%m-%d"] * 6 + ["%Y%m%d", "%d %B %Y", "%b %d, %Y", "%Y/%m/%d", "%d.%m.%Y"]
STRATEGIES = {"iso-only": date.fromisoformat, "lenient": lambda text: parser.parse(text).date()}


def make_tasks(count: int, chance: random.Random) -> list[tuple[str, date]]:
    days = [date(2026, 1, 1) + timedelta(chance.randrange(365)) for _ in range(count)]
    return [(day.strftime(chance.choice(SPELLINGS)), day) for day in days]


def read_date(client: strop.Client, text: str, meant: date) -> strop.Assignment:
    try:
        with client.run(text) as run:
            assigned = run.assign("iso-only")
            if (day := STRATEGIES[assigned.strategy](text)) != meant:
                run.fail(f"WrongDate: read {day}, but {meant} was meant")
    except ValueError:
        pass  # Already recorded as the run's failure.
    return assigned
