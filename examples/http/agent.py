"""An agent that uses nothing but HTTP: it asks for a strategy, does its task, and reports the run.

Start `strop serve`, then run this. STROP_URL and STROP_TOKEN name another server.
"""

import json
import os
import random
import time
import uuid
from urllib.parse import urlencode
from urllib.request import Request, urlopen

URL = os.environ.get("STROP_URL", "http://127.0.0.1:8000")
HEADERS = {"Authorization": f"Bearer {token}"} if (token := os.environ.get("STROP_TOKEN")) else {}


def call(path, body=None, **parameters):
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"{URL}{path}?{urlencode(parameters)}", data, HEADERS | {"Content-Type": "application/json"})
    with urlopen(request, timeout=40) as reply:
        return json.load(reply)


def refund(order, retries=0):
    if order % 3 == 0 and not retries:
        raise TimeoutError(f"the bank did not answer within {random.randint(20, 40)} seconds")


runs = []
for order in range(30):
    assignment = call("/v1/assignment", agent="refunds", default="once")
    # With an id of its own, a run that is sent twice counts once.
    run, started = assignment["log"] | {"run_id": uuid.uuid4().hex, "task": f"order-{order}"}, time.monotonic()
    try:
        refund(order, **assignment["config"])
        run["success"] = True
    except TimeoutError as error:
        run |= {"success": False, "error": f"TimeoutError: {error}"}
    runs.append(run | {"duration_ms": (time.monotonic() - started) * 1000})

print(call("/v1/events", runs))
for decision in call("/v1/decisions", agent="refunds", wait=30)["decisions"]:
    print(f"{decision['kind']}: {decision['summary']}")
