"""Settings that take a reader's own matrix, as a function of the training data or as a table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pydantic import InstanceOf
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.errors import InputError

PlugIn = Callable[[Dataset], Any] | InstanceOf[pd.DataFrame]


def plugged_matrix(
    plug_in: PlugIn,
    train: Dataset,
    name: str,
    rows: pd.Index,
    columns: pd.Index | None,
    signed: bool = False,
) -> sparse.csr_array:
    """A plug-in's matrix, checked, as a new sparse array.

    Args:
        plug_in: A table, or a function of `train` that gives a table or a matrix. A table has a
            line for each entry: the row's id, the column's id and, unless it is 1, the weight.
            Lines whose ids the data lacks, as after a filter, are left out.
        train: The training data.
        name: Of the setting, for errors.
        rows: The ids of the matrix's rows.
        columns: The ids of its columns, or None if there may be any number, under any names.
        signed: Whether negative entries are allowed.
    """
    given = plug_in if isinstance(plug_in, pd.DataFrame) else plug_in(train)
    if isinstance(given, pd.DataFrame):
        given = _from_table(given, name, rows, columns)
    elif not sparse.issparse(given):
        given = np.asarray(given)
    if given.ndim != 2 or given.dtype.kind not in "biuf":
        raise InputError(f"{name} must give a matrix of numbers, dense or sparse, or a table")
    shape = len(rows), given.shape[1] if columns is None else len(columns)
    if given.shape != shape:
        raise InputError(
            f"{name} must give a matrix of shape {shape}, in the order of the training data's ids, "
            f"not {given.shape}"
        )
    matrix = sparse.csr_array(given, dtype=float, copy=True)
    if not np.isfinite(matrix.data).all():
        raise InputError(f"{name} holds NaN or an infinite value: put 0 where there is no link")
    if not signed and (matrix.data < 0).any():
        raise InputError(f"{name} holds a negative value: its weights must be 0 or above")
    return matrix


def _from_table(
    table: pd.DataFrame, name: str, rows: pd.Index, columns: pd.Index | None
) -> sparse.csr_array:
    if table.shape[1] not in (2, 3):
        raise InputError(
            f"{name}: a table has two columns of ids and may have one of weights, not "
            f"{table.shape[1]} columns. Turn a wide table into that by .stack().reset_index()"
        )
    if table.isna().any(axis=None):
        raise InputError(f"{name} holds NaN or an empty cell: drop those lines")
    pairs = table.iloc[:, :2].astype(str)
    if pairs.duplicated().any():
        twice = tuple(pairs[pairs.duplicated()].iloc[0])
        raise InputError(f"{name} lists the pair {twice} twice: keep one line for each pair")
    weights = table.iloc[:, 2] if table.shape[1] == 3 else pd.Series(np.ones(len(table)))
    if not pd.api.types.is_numeric_dtype(weights):
        raise InputError(f"{name}: the third column, {weights.name!r}, must hold numbers")
    if columns is None:
        columns = pd.Index(pairs.iloc[:, 1].unique()).sort_values()
    row, column = rows.get_indexer(pairs.iloc[:, 0]), columns.get_indexer(pairs.iloc[:, 1])
    known = (row >= 0) & (column >= 0)
    if not known.any():
        raise InputError(f"{name}: no line of the table has this data's ids, such as {rows[0]!r}")
    entries = weights.to_numpy(float)[known], (row[known], column[known])
    return sparse.csr_array(entries, (len(rows), len(columns)))
