"""The manual's recipe that needs another library, whose block the other snippets' test skips."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_matrix

from recnb import metrics, models, splits


def test_the_wrapped_model_of_implicit_recommends_what_implicit_does(sample, tmp_path):
    als = pytest.importorskip("implicit.cpu.als")
    page = (Path(__file__).parents[1] / "docs" / "own-model.md").read_text(encoding="utf-8")
    [recipe] = re.findall(r"(?ms)^```py\n(.*?)^```", page)
    names = {"__name__": __name__}
    exec(recipe, names)
    train, test = next(splits.k_fold(sample))
    model = names["ImplicitALS"](regularization=1.0).fit(train)

    with names["threadpool_limits"](1, "blas"):
        peer, matrix = (
            als.AlternatingLeastSquares(16, 1.0, random_state=0),
            csr_matrix(train.binary),
        )
        peer.fit(matrix, show_progress=False)
    rows = np.flatnonzero(train.user_counts >= 5)[:50]
    ours, expected = model.recommend(train.users[rows], 5), peer.recommend(rows, matrix[rows], 5)[0]
    assert list(ours.item) == list(train.items[expected.ravel()])
    popular = train.item_counts.argmax()
    expected = peer.similar_items(popular, 6)[0][1:]
    assert list(model.similar_items(train.items[popular], 5).item) == list(train.items[expected])

    assert metrics.auc(model, train, test).mean > 0.6
    model.save(tmp_path / "als")
    assert models.load(tmp_path / "als").recommend(train.users[rows], 5).equals(ours)
