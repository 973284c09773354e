"""Named groups of settings. Each gives the same settings, so one profile fully replaces another."""

from typing import Any

from strop_schemas.policy import DEFAULT_POLICY

_DEPARTURES: dict[str, dict[str, Any]] = {
    "default": {},
    "aggressive": {
        "cycle_seconds": 1800,
        "auto_apply": True,
        "min_confidence": 0.95,
        "min_success": 0.9,
        "pattern_count": 3,
        "pattern_confidence": 0.6,
        "min_sample": 50,
    },
    "development": {"cycle_seconds": 300, "min_sample": 10, "retries": 2},
}
_DEFAULTS = {name: getattr(DEFAULT_POLICY, name) for departures in _DEPARTURES.values() for name in departures}

PROFILES = {name: _DEFAULTS | departures for name, departures in _DEPARTURES.items()}


def expand_profile(settings: dict[str, Any]) -> dict[str, Any]:
    """With `profile` replaced by its numbers. Settings given beside it win."""
    if "profile" not in settings:
        return settings
    rest = dict(settings)
    profile = rest.pop("profile")
    if not isinstance(profile, str) or profile not in PROFILES:
        raise ValueError(f"profile must be one of {', '.join(PROFILES)}")
    return PROFILES[profile] | rest
