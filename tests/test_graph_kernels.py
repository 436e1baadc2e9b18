"""The kernels on the user-item graph, against dense textbook formulas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import linalg
from scipy.sparse import csgraph

from recnb import metrics, models, splits
from recnb.data.dataset import Dataset
from recnb.errors import InputError, TooLarge

DISTANCES = [models.CommuteTime, models.FirstPassageTime, models.PCACommuteTime]
KERNELS = [models.Katz, models.ExponentialDiffusion, models.LPlus, *DISTANCES]

# Either side may be the smaller, and many of these fall apart or have nodes without links.
graphs = arrays(
    bool,
    st.tuples(st.integers(1, 9), st.integers(1, 9)),
    elements=st.sampled_from([False, False, True]),
    fill=st.nothing(),
).filter(np.any)


def dataset(shape, rows, columns):
    users, items = (pd.Index(np.arange(size).astype(str)) for size in shape)
    return Dataset(users, items, rows, columns, np.arange(len(rows)) % 5.0)


def scores(model, links):
    data = dataset(links.shape, *np.nonzero(links))
    return model.fit(data).scores(data.users)


def adjacency(links):
    users, items = links.shape
    return np.block([[np.zeros((users, users)), links], [links.T, np.zeros((items, items))]])


def across(matrix, links):
    return matrix[: len(links), len(links) :]


def hitting_times(links):
    """Equation 2.5, solved for one target at a time; infinite where no path leads."""
    graph = adjacency(links)
    distances = csgraph.shortest_path(graph)
    times = np.where(distances == 0, 0, np.inf)
    for target, distance in enumerate(distances):
        rest = np.flatnonzero((distance > 0) & np.isfinite(distance))
        moves = graph[np.ix_(rest, rest)] / graph[rest].sum(axis=1, keepdims=True)
        times[rest, target] = np.linalg.solve(np.eye(len(rest)) - moves, np.ones(len(rest)))
    return times


def assert_nearest_first(found, distances):
    reached = np.isfinite(distances)
    np.testing.assert_allclose(found[reached], -distances[reached], atol=1e-7)
    assert len(np.unique(found[~reached])) <= 1
    assert (found[~reached] < found[reached].min()).all()


@given(graphs, st.floats(0.001, 0.99), st.sampled_from([None, 1, 3, 4, 9]))
def test_katz_sums_the_paths(links, attenuation, steps):
    step = attenuation / np.linalg.norm(links, 2) * adjacency(links)
    if steps is None:
        paths = np.linalg.inv(np.eye(len(step)) - step)
    else:
        paths = sum(np.linalg.matrix_power(step, length) for length in range(1, steps + 1))
    found = scores(models.Katz(attenuation, steps), links)
    np.testing.assert_allclose(found, across(paths, links), rtol=1e-6)


@given(graphs, st.floats(0.001, 50))
def test_exponential_diffusion_is_the_matrix_exponential(links, attenuation):
    full = linalg.expm(attenuation / np.linalg.norm(links, 2) * adjacency(links))
    found = scores(models.ExponentialDiffusion(attenuation), links)
    np.testing.assert_allclose(found, across(full, links), rtol=1e-6, atol=1e-13 * full.max())


@given(graphs)
def test_l_plus_is_the_pseudo_inverse(links):
    inverse = np.linalg.pinv(csgraph.laplacian(adjacency(links)), rcond=1e-10)
    np.testing.assert_allclose(scores(models.LPlus(), links), across(inverse, links), atol=1e-9)


@given(graphs)
def test_times_solve_the_walks_equations(links):
    times = hitting_times(links)
    assert_nearest_first(scores(models.FirstPassageTime(), links), across(times, links))
    for model in (models.CommuteTime(), models.PCACommuteTime(components=20)):
        assert_nearest_first(scores(model, links), across(times + times.T, links))


@pytest.mark.parametrize("components", [1, 4, 15])
def test_pca_keeps_the_leading_eigenvectors(components):
    links = np.random.default_rng(0).random((12, 15)) < 0.4
    values, vectors = np.linalg.eigh(np.linalg.pinv(csgraph.laplacian(adjacency(links)), 1e-10))
    places = vectors[:, -components:] * np.sqrt(values[-components:])
    distances = 2 * links.sum() * np.square(places[:, None] - places).sum(axis=2)
    assert_nearest_first(scores(models.PCACommuteTime(components), links), across(distances, links))


@pytest.mark.parametrize(
    "model", [*(kernel() for kernel in KERNELS), *map(models.PCACommuteTime, range(1, 9))], ids=repr
)
@pytest.mark.parametrize("users", [20, 60])
def test_twins_tie_and_numbering_does_not_matter(model, users):
    random = np.random.default_rng(1)
    links = random.random((users, 40)) < 0.2
    links[:, 10:15] = links[:, [10]]
    links[:, 20:30] = False
    links[0, 20:26] = True  # six leaves on one user: an eigenvalue that comes five times
    found = scores(model, links)
    for twins in (slice(10, 15), slice(20, 26), slice(26, 30)):
        assert not np.ptp(found[1:, twins], axis=1).any()
    order = np.ix_(random.permutation(users), random.permutation(40))
    np.testing.assert_allclose(scores(model, links[order]), found[order], rtol=1e-6, atol=1e-7)


def test_katz_orders_a_long_chain_and_puts_no_path_last():
    chain = np.eye(30, 32) + np.eye(30, 32, k=1)
    found = scores(models.Katz(), chain)[0]
    assert (np.diff(found[1:]) < 0).all()
    assert found[-1] == 0


@pytest.mark.parametrize("kernel", KERNELS)
def test_140000_items_are_refused_by_name(kernel):
    links = np.arange(280_000)
    data = dataset((40_001, 140_000), links % 40_001, links // 2)
    with pytest.raises(TooLarge, match=rf"^{kernel.__name__} would need [\d,.]+ GB"):
        kernel().fit(data)


def test_a_katz_sum_that_diverges_is_refused():
    with pytest.raises(InputError, match="attenuation"):
        models.Katz(attenuation=1.0)


@pytest.mark.parametrize(
    ("model", "macro", "micro"), [(models.LPlus(), 90.8, 89.1), (models.Katz(0.05), 88.2, 87.4)]
)
def test_movielens_gives_the_recorded_doa(real, model, macro, micro):
    """The values were recorded, to one decimal, from a dense prototype that is not kept here."""
    folds = splits.k_fold(real("ml-100k"), 5, predefined=True)
    found = [metrics.doa(model.fit(train), train, test) for train, test in folds]
    means = np.mean([(each.macro, each.micro) for each in found], axis=0)
    assert means == pytest.approx([macro, micro], abs=0.07)
