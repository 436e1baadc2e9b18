"""Every claim of the three notebooks, where its paper is right, and where all is the other way."""

from dataclasses import replace
from math import log10

import pandas as pd
import pytest


def as_the_thesis_says(method, setting, metric):
    beta, lost = setting.get("beta", 0), 1 - setting.get("keep", 1)
    if "tau" in metric:
        return 0.3 * beta
    if method != "Algorithm 1":
        return -5 * lost
    return 10 - lost - 20 * max(0, beta - 0.2) - (setting.get("steps", 1) is None)


def as_icpmf_says(method, setting, metric):
    lead = {"ICPMF": 0.1, "TCPMF": 0.05}.get(method, 0)
    return 0.02 * abs(log10(setting.get("lambda_s", 5) / 5)) - lead


def as_soccf_says(method, setting, metric):
    factors = setting.get("factors", 0)
    if method == "SVD":
        return -0.005 * abs(factors - 10)
    if method not in ("SOCCF", "SOCCF, NSS"):
        return 0
    off = 0.01 * abs(log10(setting.get("beta", 0.01) + 1e-5) + 2)
    off += 0.1 * abs(setting.get("theta", 0.15) - 0.15)
    off += abs(setting.get("regularization", 0.015625) - 0.015625)
    return 0.1 + 0.001 * factors - off


# The notebook, how each value departs from a plain method's, and the claims that rest on no fit.
PAPERS = [
    ("hierarchical_rank", as_the_thesis_says, ["10", "12", "13", "14"]),
    ("icpmf", as_icpmf_says, []),
    ("soccf", as_soccf_says, ["8"]),
]


@pytest.mark.parametrize(("name", "departure", "unfitted"), PAPERS, ids=[p[0] for p in PAPERS])
@pytest.mark.parametrize(
    ("sign", "expected"),
    [(1, {"reproduced", "supported"}), (-1, {"not reproduced", "not supported"})],
    ids=["true", "false"],
)
def test_a_claim_follows_its_measurements(name, departure, unfitted, sign, expected, run, invented):
    invented(lambda *what: (85 if "doa" in what[2] else 0.8) + sign * departure(*what))
    wanted = "readings,comparison" + (",factors" if name == "soccf" else "")
    study = run(name, experiments=wanted, overrides={"is_movielens": True})["study"]
    verdicts = study.claims.set_index("id").verdict.drop(unfitted)
    assert len(verdicts) > 6 and verdicts[~verdicts.isin(expected)].to_dict() == {}


def test_the_thesiss_claims_on_cost_follow_their_counts_and_times(run, sample):
    variables = run("hierarchical_rank", experiments="example")
    variables["data"] = replace(sample, items=pd.RangeIndex(1000))
    for scale, expected in [(0.1, ["partly", *["reproduced"] * 2]), (10, ["not reproduced"] * 3)]:
        variables["seconds"] = {"Batch": scale, "User by user": 1}
        variables["entries"] = {"C": 1e5 * scale, "X and Y": 5e3 * scale**2}
        judges = ["batch_is_faster", "c_is_sparse", "d_is_cheap"]
        assert [variables[judge]()[0] for judge in judges] == expected


def test_soccfs_claim_on_time_follows_its_exponent(run):
    variables = run("soccf", experiments="scaling")
    for exponent, expected in [(1.1, "reproduced"), (2, "not reproduced"), (0, "not reproduced")]:
        variables["exponent"] = {"fitted": exponent}
        assert variables["time_is_linear"]()[0] == expected
