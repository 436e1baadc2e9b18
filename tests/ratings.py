"""Small tables of ratings, for tests that compare a model with its dense formula."""

import numpy as np
import pandas as pd
from scipy import sparse

from recnb.data.dataset import Dataset, Decomposition


def dataset(ratings, **blocks):
    """From a dense table in which NaN is no rating."""
    ratings = np.array(ratings, dtype=float)
    rows, columns = np.nonzero(~np.isnan(ratings))
    users, items = (pd.Index(np.arange(size).astype(str)) for size in ratings.shape)
    decompositions = {
        name: Decomposition(pd.RangeIndex(a.shape[1]), sparse.csr_array(a, dtype=float))
        for name, a in blocks.items()
    }
    values = ratings[rows, columns]
    return Dataset(users, items, rows, columns, values, decompositions=decompositions)


def drawn(seed, users=9, items=12, share=0.4):
    """Ratings of 0 to 5, with an unrated item, a user without ratings and items in no block."""
    random = np.random.default_rng(seed)
    ratings = random.integers(0, 6, (users, items)).astype(float)
    ratings[random.random(ratings.shape) < 1 - share] = np.nan
    ratings[0], ratings[:, 0], ratings[1, 1:3] = np.nan, np.nan, (1, 4)
    genre, decade = (random.random((items, count)) < 0.4 for count in (3, 2))
    return ratings, genre, decade


def scaled(matrix):
    totals = np.abs(matrix).sum(axis=1, keepdims=True)
    return matrix / np.where(totals, totals, 1)


def all_scores(model, data):
    return model.fit(data).scores(data.users)
