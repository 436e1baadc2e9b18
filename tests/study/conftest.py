import pytest

from recnb.study import Parameters, Study
from recnb.study.jobs import Job


@pytest.fixture(autouse=True)
def one_job_and_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECNB_JOBS", "1")
    monkeypatch.setenv("RECNB_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def new_study(tmp_path, monkeypatch, sample):
    """Makes a study from parameters. `data` stands for what the sample's name would load."""

    def make(data=sample, metric="auc", names=(), rivals=(), **given):
        given = {"dataset": "sample", "out": str(tmp_path / "runs")} | given
        parameters, experiments = Parameters(**given), {"one": "One", "two": "Two"}
        with monkeypatch.context() as patch:
            if parameters.dataset == "sample":
                patch.setattr("recnb.study.study.load", lambda name: data)
            return Study("toy", parameters, experiments, metric, methods=names, rivals=rivals)

    return make


@pytest.fixture
def fits(monkeypatch):
    """Every job that is really computed."""
    made, run = [], Job.run
    monkeypatch.setattr(Job, "run", lambda job, data: made.append(job) or run(job, data))
    return made
