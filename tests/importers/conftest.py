import pytest

from strop_schemas.ci import CI_VARIABLES


@pytest.fixture(autouse=True)
def outside_ci(monkeypatch):
    for name in CI_VARIABLES:
        monkeypatch.delenv(name, raising=False)
