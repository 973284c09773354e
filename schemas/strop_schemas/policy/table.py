"""The table of settings in docs/policy.md. Running this module prints it."""

import json

from strop_schemas.policy import DEFAULT_POLICY, Policy
from strop_schemas.policy.ranges import range_of


def settings_table() -> str:
    lines = ["| Setting | Default | Range | Meaning |", "|---|---|---|---|"]
    for name, default in DEFAULT_POLICY.model_dump(mode="json").items():
        lines.append(
            f"| `{name}` | {json.dumps(default)} | {range_of(name)} | {Policy.model_fields[name].description} |"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    print(settings_table())
