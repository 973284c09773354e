"""Values come back from their columns just as they went in."""

from strop_schemas.run import Run
from strop_schemas.run_columns import run_columns, values_of


def test_maps_that_look_alike_stay_apart():
    contexts = [{"a": "bc"}, {"ab": "c"}, {"a": "b", "c": "d"}, {"c": "d", "a": "b"}, {"a": "b\0c\0d"}, None] * 100
    weights = [{"a": 0.1}, {"a": 0.1 + 2**-56}, {"a": 0.0}, {"a": -0.0}, None, {"a": 0.1}] * 100
    pairs = zip(contexts, weights, strict=True)
    columns = run_columns([Run("a", True, context=one, weights=other) for one, other in pairs])
    # As text, which shows the order of keys and the sign of a zero too.
    for name, given in {"context": contexts, "weights": weights}.items():
        assert repr(values_of(name, columns[name])) == repr(given)
