"""Parameters as they arrive from a notebook or a command line."""

import pytest

from recnb.errors import InputError
from recnb.study import Count, Parameters, Share


class Checked(Parameters):
    alpha: Share
    sizes: list[Count]
    steps: Count | None


CELL = {"dataset": "sample", "seed": 0, "quick": False, "experiments": "all", "out": "runs"}
CELL |= {"alpha": 0.8, "sizes": [5], "steps": 1}


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("sizes", "[5,10]", [5, 10]),
        ("sizes", "5, 10", [5, 10]),
        ("sizes", 7, [7]),
        ("experiments", "['a', 'b']", ["a", "b"]),
        ("methods", "Algorithm 1, EASE", ["Algorithm 1", "EASE"]),
        ("extra_metrics", "[]", []),
        ("quick", "false", False),
        ("quick", "True", True),
        ("alpha", "1e-3", 0.001),
        ("steps", "None", None),
        ("dataset", 2024, "2024"),
    ],
)
def test_values_typed_on_a_command_line(name, typed, value):
    assert getattr(Checked.read(CELL | {name: typed}), name) == value


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("alpha", 2),
        ("alpha", "nan"),
        ("alpha", True),
        ("sizes", "[]"),
        ("sizes", "5,x"),
        ("seed", -1),
        ("split", "date"),
        ("dataset", 1.1),  # which may have been typed as 1.10
    ],
)
def test_a_wrong_value_is_named(name, typed):
    with pytest.raises(InputError, match=f"Parameter {name} = "):
        Checked.read(CELL | {name: typed})


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="'alhpa'. Did you mean 'alpha'"):
        Checked.read(CELL | {"In": ["# Parameters\nalhpa = 0.5\n"]})
