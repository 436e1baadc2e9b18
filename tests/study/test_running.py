"""Where fits run, and the cache that spares them."""

import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from studies import FOLDS, Noisy, compared

import recnb
from recnb import metrics, models
from recnb.errors import Diverged, InputError, RecnbError
from recnb.study import Tuned, runner
from recnb.study.code import code_digest
from recnb.study.jobs import Job

SOURCE = """
from dataclasses import dataclass
import numpy as np
from recnb.models.base import Ranker

SIGN = +1

@dataclass
class Edited(Ranker):
    def learn(self, train):
        self.user_factors = np.ones((len(train.users), 1))
        self.item_factors = SIGN * np.log1p(train.item_counts)[:, None]
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    """The file of a model that is part of recnb, as `recnb.models.edited`."""
    monkeypatch.setattr(models, "__path__", [*models.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "edited.py").write_text(SOURCE)
    yield tmp_path / "edited.py"
    del sys.modules["recnb.models.edited"], models.edited


def imported_anew():
    sys.modules.pop("recnb.models.edited", None)
    return importlib.import_module("recnb.models.edited")


def test_our_fits_are_cached_and_a_readers_never(new_study, fits):
    methods = {"P": models.Popularity(), "twin": models.Popularity(), "N": Noisy()}
    first = compared(new_study(), methods).frame
    assert len(fits) == 6
    assert compared(new_study(), methods).frame.equals(first)
    assert [type(job.model) for job in fits[6:]] == [Noisy] * 3


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped"])
def test_a_damaged_cache_entry_is_recomputed(new_study, fits, tmp_path, damage):
    first = compared(new_study(), {"P": models.Popularity()}).frame
    entry = next((tmp_path / "cache").rglob("*.fit"))
    whole = entry.read_bytes()
    flipped = whole[:400] + bytes([whole[400] ^ 1]) + whole[401:]
    entry.write_bytes({"empty": b"", "cut": whole[:-40], "flipped": flipped}[damage])
    for _ in range(2):
        assert compared(new_study(), {"P": models.Popularity()}).frame.equals(first)
    assert len(fits) == 4


def test_a_cache_that_cannot_be_written_is_named(new_study, tmp_path):
    (tmp_path / "cache").write_text("a file, where a folder should be")
    with pytest.raises(RecnbError, match="RECNB_CACHE") as raised:
        compared(new_study(), {"P": models.Popularity()})
    assert str(tmp_path / "cache") in str(raised.value)


@pytest.mark.parametrize("edit", [("= +1", "= -1"), ("SIGN *", "-SIGN *")])
def test_the_cache_follows_the_code_that_ran_and_not_its_file(new_study, fits, source, edit):
    study = new_study()

    def auc(module):
        return compared(study, {"E": module.Edited()}, folds=FOLDS[:1]).mean("E")

    module = imported_anew()
    source.write_text(SOURCE.replace(*edit))
    stock = auc(module)  # the file is edited, but not yet loaded
    importlib.reload(module)
    source.write_text(SOURCE)
    assert stock > 0.6 and auc(module) == pytest.approx(1 - stock)
    assert auc(imported_anew()) == stock
    source.write_text("# a remark\n" + SOURCE)
    assert auc(imported_anew()) == stock and len(fits) == 2


def test_the_key_follows_data_settings_and_only_the_code_that_matters(sample, monkeypatch):
    def keys(data=sample, factors=4):
        code_digest.cache_clear()
        both = models.Popularity(), models.WALS(factors=factors)
        return np.array([Job(model, FOLDS[0], "ranking").key(data) for model in both])

    def after_adding_to(module):
        with monkeypatch.context() as patch:
            patch.setattr(sys.modules[module], "ADDED", 1, raising=False)
            return list(keys() != before)

    before = keys()
    assert after_adding_to("recnb.models.factorization.wals") == [False, True]
    assert after_adding_to("recnb.metrics.placements") == [True, True]
    assert after_adding_to("recnb.metrics.formulas") == [True, True]
    assert after_adding_to("recnb.study.rules") == [False, False]
    assert list(keys(factors=5) != before) == [False, True]
    assert (keys(sample.split(sample.rows == 0)[0]) != before).all()


def test_workers_change_neither_a_number_nor_an_error(new_study, monkeypatch, tmp_path):
    class Careless(models.Ranker):
        def learn(self, train):
            self.totals = train.matirx

    @metrics.per_user(k=5)
    def hits(top, relevant, train):
        return np.isin(top, relevant).sum()

    methods = {"S": Tuned(models.PureSVD(), factors=[2, 5])}
    alone = compared(new_study(), methods, metrics=["auc", "hits"]).frame
    monkeypatch.setenv("RECNB_JOBS", "2")
    monkeypatch.setenv("RECNB_CACHE", str(tmp_path / "other"))
    study = new_study()
    try:
        with monkeypatch.context() as patch:
            patch.setattr(runner, "_here", lambda *_: pytest.fail("a job ran in this process"))
            assert compared(study, methods, metrics=["auc", "hits"]).frame.equals(alone)
        with pytest.raises(RecnbError, match="^Careless .* `self.totals = train.matirx`"):
            compared(study, {"Mine": Careless()}, folds=FOLDS[:1])
    finally:
        study.save()


def test_the_number_of_jobs_follows_the_memory(monkeypatch, sample):
    def jobs(data, gigabytes):
        memory = SimpleNamespace(available=gigabytes * 1e9)
        monkeypatch.setattr(runner.psutil, "virtual_memory", lambda: memory)
        return runner.jobs_at_once(data)

    large = recnb.read(pd.DataFrame({"user": range(20_000), "item": range(20_000)}))
    monkeypatch.setattr(runner, "cpu_count", lambda: 16)
    monkeypatch.delenv("RECNB_JOBS")
    monkeypatch.setenv("RECNB_MEMORY_GB", "4")
    assert [jobs(large, gigabytes) for gigabytes in (1, 16, 128)] == [1, 3, 16]
    assert jobs(sample, 16) == 16
    monkeypatch.setenv("RECNB_JOBS", "5")
    assert jobs(large, 1) == 5
    monkeypatch.setenv("RECNB_JOBS", "0")
    with pytest.raises(InputError, match="from 1 up"):
        jobs(large, 1)


def test_a_divergence_is_cached_too(new_study, fits):
    for _ in range(2):
        with pytest.raises(Diverged, match="learning_rate=1000"):
            compared(new_study(), {"O": models.OCCF(learning_rate=1000)}, folds=FOLDS[:1])
    assert len(fits) == 1
