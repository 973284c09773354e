"""Field types that the pydantic models share."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationError

from strop_schemas import limits
from strop_schemas.redaction import redact

YEARS_RULE = f"must lie in the years {limits.YEARS[0]} to {limits.YEARS[-1]}"


def _in_utc(moment: datetime) -> datetime:
    if moment.year not in limits.YEARS:
        raise ValueError(YEARS_RULE)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _redacted(text: str) -> str:
    return redact(text, limits.TEXT_CHARS)


Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARS)]
Text = Annotated[str, Field(min_length=1, max_length=limits.TEXT_CHARS)]
RedactedText = Annotated[Text, AfterValidator(_redacted)]
Amount = Annotated[float, Field(ge=0, le=limits.AMOUNT)]
Share = Annotated[float, Field(ge=0, le=1)]
Timestamp = Annotated[datetime, AfterValidator(_in_utc)]


def cause_of(error: ValidationError) -> str:
    """One line that names each wrong field, its rule and what it held."""
    causes = []
    for problem in error.errors(include_url=False)[:5]:
        field, rule = ".".join(map(str, problem["loc"]))[:100], problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            causes.append(f"{field} is missing")
        elif problem["type"] == "extra_forbidden":
            causes.append(f"{field} is not a known field")
        elif field:
            causes.append(f"{field}: {rule}, got {redact(repr(problem['input']), 80)}")
        else:
            causes.append(rule)
    return " ".join("; ".join(causes).split())
