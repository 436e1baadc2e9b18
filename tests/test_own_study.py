"""own_study.ipynb gives its stored outputs, and the numbers that plain pandas and NumPy give."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from in_process import ROOT, source_of
from sklearn.decomposition import NMF
from tiny import succeed

from recnb.commands import notebooks
from recnb.data.catalogue import folder_of
from recnb.errors import InputError
from recnb.report import appendix
from recnb.study import Parameters

PATH = ROOT / "notebooks" / "own_study.ipynb"
PLACES = 20


def test_it_is_short_and_clean_and_has_the_common_parameters():
    notebook = source_of("own_study")
    assert len(notebook.cells) < 20
    assert max(len(cell.source.splitlines()) for cell in notebook.cells) < 25
    assert notebooks.parameters(notebook).keys() == Parameters.model_fields.keys()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert {output.output_type for output in outputs} == {"display_data"}  # no warning, no path


@pytest.mark.slow
def test_a_copy_runs_to_the_appendix_and_passes_nbval(tmp_path):
    succeed(tmp_path, "init", ".")
    assert (tmp_path / "notebooks" / PATH.name).read_bytes() == PATH.read_bytes()
    succeed(tmp_path, "run", "own_study")
    assert "agrees" in succeed(tmp_path, "verify", "own_study", "--figures", "runs").stdout

    [record] = [json.loads(path.read_bytes()) for path in tmp_path.glob("runs/*/*/run.json")]
    assert record["filters"] == {"min_rating": 4, "core": 5}
    assert "scikit-learn" in record["versions"] and record["papers_claims"] == []
    text = (tmp_path / "runs/own_study/appendix/appendix.tex").read_text(encoding="utf-8")
    assert "The Jaccard index improves" in text and "reproduced" not in text


@pytest.fixture
def own_study(run, monkeypatch):
    """Runs the notebook in this process, without its appendix."""
    monkeypatch.setattr(appendix, "build", lambda dirs: [])
    return lambda **parameters: run("own_study", **parameters)


# The same task with nothing from recnb


def five_core(ratings):
    while True:
        counts = [ratings.groupby(side)[side].transform("size") for side in ("user", "item")]
        is_kept = np.minimum(*counts) >= 5
        if is_kept.all():
            return ratings.reset_index(drop=True)
        ratings = ratings[is_kept]


def is_among_the_latest_fifth(times):
    counts = times.value_counts().sort_index(ascending=False).cumsum()
    return times >= (counts - len(times) / 5).abs().idxmin()


def scaled(matrix):
    sums = matrix.sum(axis=1, keepdims=True)
    return matrix / np.where(sums == 0, 1, sums)


def ease(X, regularization):
    P = np.linalg.inv(X.T @ X + regularization * np.eye(X.shape[1]))
    return X @ (np.eye(len(P)) - P / np.diag(P))


def walk(R, A, phi, is_jaccard):
    """One step of Algorithm 1. Its restart is left out, as it reaches no item that is ranked."""
    X = 1.0 * (R > 0)
    H = X.T @ X
    if is_jaccard:
        H = H / np.maximum(np.add.outer(np.diag(H), np.diag(H)) - H, 1)
    centred = X * (R - (scaled(X) * R).sum(axis=1, keepdims=True))
    units = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    S = np.maximum((units.T @ units).round(11), 0)
    np.fill_diagonal(H, 0)
    np.fill_diagonal(S, 0)
    T = 0.8 * (phi * scaled(H) + (1 - phi) * scaled(S)) + 0.1 * scaled(A) @ scaled(A.T)
    return scaled(R) @ T


def judged(scores, X, is_test):
    """NDCG and MRR as means over all orders of each tie, and the least and most coverage."""
    discounts, values = 1 / np.log2(np.arange(PLACES) + 2), []
    surely, perhaps, popularity = set(), set(), X.sum(axis=0)
    scores = np.where(X.any(axis=1, keepdims=True), scores, popularity)  # for the new users
    for user in np.flatnonzero(is_test.any(axis=1)):
        items = np.flatnonzero(X[user] == 0)
        # Equal scores go to the popular items only in the one list that coverage reads.
        table = np.column_stack([-scores[user, items].round(11), -popularity[items]])
        order = np.lexsort(table.T[::-1])
        is_level = (table[order] == table[order[PLACES - 1]]).all(axis=1)
        first, last = np.flatnonzero(is_level)[[0, -1]]
        surely.update(items[order[: PLACES if last < PLACES else first]])
        perhaps.update(items[order[: last + 1]])

        gain, reciprocal, none_yet = 0.0, 0.0, 1.0
        ranked, hits = table[order, 0], is_test[user, items[order]]
        for place in range(PLACES):
            start, stop = (np.searchsorted(ranked, ranked[place], s) for s in ("left", "right"))
            tied_hits = hits[start:stop].sum()
            gain += discounts[place] * tied_hits / (stop - start)
            is_first = none_yet * min(tied_hits / (stop - place), 1)
            reciprocal, none_yet = reciprocal + is_first / (place + 1), none_yet - is_first
        values.append([gain / discounts[: hits.sum()].sum(), reciprocal])
    ndcg, mrr = np.mean(values, axis=0)
    coverage = [len(each) / X.shape[1] for each in (surely, perhaps)]
    return {"ndcg_20": [ndcg, ndcg], "mrr_20": [mrr, mrr], "coverage_20": coverage}


def assert_agrees(notebook, ratings, is_test, genres):
    """Every number of the first fold. Only the tuned values and the ids' order are recnb's."""
    study, frame = notebook["study"], notebook["comparison"].frame.query("repeat == 0")
    users, items = study.data.users, study.data.items
    assert (len(ratings), set(ratings.item)) == (len(study.data), set(items))

    def matrix(part):
        table = part.pivot(index="user", columns="item", values="rating")
        return table.reindex(index=users, columns=items).fillna(0).to_numpy(float)

    R, held = matrix(ratings[~is_test]), matrix(ratings[is_test]) > 0
    X = 1.0 * (R > 0)
    A = genres.reindex(items).fillna(0).to_numpy()

    def nmf(factors):
        model = NMF(factors, max_iter=100, tol=0, random_state=0)
        return model.fit_transform(X) @ model.components_

    scorers = {
        "Popularity": lambda _: np.tile(X.sum(axis=0), (len(X), 1)),
        "EASE": lambda regularization: ease(X, regularization),
        "Algorithm 1": lambda phi: walk(R, A, phi, is_jaccard=False),
        "Jaccard walk": lambda phi: walk(R, A, phi, is_jaccard=True),
        "NMF": nmf,
    }
    measure = cache(lambda method, value: judged(scorers[method](value), X, held))
    chosen = study.tuned.query("repeat == 0").set_index(["method", "metric"]).value
    for row in frame.itertuples():
        original = row.method.replace("Jaccard walk", "Algorithm 1")
        value = chosen.get((original, row.metric.replace("coverage", "ndcg")))
        low, high = measure(row.method, value)[row.metric]
        assert low - 1e-6 <= row.value <= high + 1e-6, row
    return set(frame.method)


def test_a_folder_of_files_gives_the_numbers_of_plain_numpy(own_study, sample, tmp_path):
    genres = pd.DataFrame(sample.blocks.toarray(), sample.items)
    blocks = genres.stack().loc[lambda flags: flags > 0].index.to_frame(name=["item", "genre"])
    (tmp_path / "shop").mkdir()
    sample.ratings.to_csv(tmp_path / "shop" / "ratings.csv", index=False)
    blocks.to_csv(tmp_path / "shop" / "blocks.csv", index=False)

    notebook = own_study(dataset=str(tmp_path / "shop"))
    ratings = five_core(sample.ratings.query("rating >= 4"))
    checked = assert_agrees(notebook, ratings, is_among_the_latest_fifth(ratings.time), genres)
    assert checked == {"Popularity", "EASE", "Algorithm 1", "Jaccard walk", "NMF"}


@pytest.mark.slow
def test_ml_content_by_time_gives_the_numbers_of_plain_numpy(own_study, real):
    real("ml-content")
    folder = folder_of("ml-content")
    ratings = pd.read_csv(folder / "ratings.csv", dtype={"userId": str, "movieId": str})
    ratings.columns = ["user", "item", "rating", "time"]
    ratings = five_core(ratings.query("rating >= 4"))
    films = pd.read_csv(folder / "movies.csv", dtype=str, index_col="movieId")
    genres = films.genres.str.get_dummies().drop(columns="(no genres listed)")

    notebook = own_study(dataset="ml-content")
    assert_agrees(notebook, ratings, is_among_the_latest_fifth(ratings.time), genres)


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"dataset": "undated"}, "needs the ratings' dates"),
        ({"extra_metrics": ["ndcg_0"]}, "ndcg_0"),
        ({"extra_metrics": ["recal_10"]}, "Did you mean 'recall_10'"),
        ({"methods": "EAS"}, "Did you mean 'EASE'"),
        ({"core": 500}, "core=500"),
    ],
)
def test_bad_input_stops_the_set_up(parameters, message, run, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "undated").mkdir()
    sample.ratings.drop(columns="time").to_csv("undated/ratings.csv", index=False)
    tags = [notebooks.tags(cell) for cell in source_of("own_study").cells]
    with pytest.raises(InputError, match=message):
        run("own_study", places=range(tags.index(["setup"]) + 1), **parameters)
