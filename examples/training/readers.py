"""Three ways to read the JSON object in a model's reply."""

import json
import re

_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*")|,\s*(?=[}\]])')


def conservative(reply: str) -> object:
    """Takes valid JSON and nothing else."""
    return json.loads(reply)


def balanced(reply: str) -> object:
    """Also finds the object in prose, and forgives a trailing comma."""
    mended = _STRING_OR_LAST_COMMA.sub(lambda found: found[1] or "", reply[reply.index("{") :])
    return json.JSONDecoder().raw_decode(mended)[0]


def aggressive(reply: str) -> object:
    """Also rewrites quotes and closes braces, at the risk of changing what the reply says."""
    mended = reply.replace("'", '"')
    return balanced(mended + "}" * (mended.count("{") - mended.count("}")))
