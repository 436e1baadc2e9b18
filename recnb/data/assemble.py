"""From tables of ids to a numbered Dataset. Every source of data ends here."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from recnb.data.dataset import Dataset, Decomposition
from recnb.errors import InputError

Tables = dict[str, pd.DataFrame]

TIME = "datetime64[ms]"
ID_COLUMNS = {"user": ("user", "friend"), "item": ("item",)}


def assemble(tables: Tables, notes: list[str], **fields: Any) -> Dataset:
    """Number the ids in order of first appearance, ratings first, and build the matrices.

    The tables are `ratings` (user, item, optional rating, time, is_test) and any of `blocks` (item,
    block, optional decomposition), `tags` (item, tag, optional count, user and time), `summaries`
    (item, text), `titles` (item, title) and `trust` (user, friend). Ids are text. Any table may
    carry a title. `notes` and `fields` go into the Dataset.
    """
    tables, notes = {kind: table.copy(deep=False) for kind, table in tables.items()}, list(notes)
    users, items = _number(tables, "user", notes), _number(tables, "item", notes)
    ratings = _last_of_each_pair(tables["ratings"], len(items), notes)
    one_class = "rating" not in ratings
    values = np.ones(len(ratings)) if one_class else _writable(ratings["rating"].astype(float))
    scale = "one-class" if one_class else f"on a scale of {values.min():g} to {values.max():g}"
    notes.append(f"ratings: {len(values):,} kept, {scale}.")
    if "time" in ratings:
        fields["times"] = _writable(ratings["time"].astype(TIME))
    if "is_test" in ratings:
        fields["given_test"] = _writable(ratings["is_test"])
        notes.append(f"ratings: {ratings['is_test'].sum():,} of them are the given test set.")
    if "blocks" in tables:
        fields["decompositions"] = _decompositions(tables["blocks"], len(items))
    if "tags" in tables:
        fields["tags"] = _tags(tables["tags"])
    if "summaries" in tables:
        fields["summaries"] = _summaries(tables["summaries"], len(items), notes)
    if titled := [table[["item", "title"]] for table in tables.values() if "title" in table]:
        titles = pd.concat(titled).dropna().drop_duplicates("item").set_index("item")["title"]
        fields["titles"] = (
            titles.reindex(range(len(items))).rename_axis(None).fillna(pd.Series(items))
        )
    if "trust" in tables:
        fields["trust"] = _trust(tables["trust"], len(users), notes)
    rows, columns = _writable(ratings["user"]), _writable(ratings["item"])
    return Dataset(users, items, rows, columns, values, one_class, notes=tuple(notes), **fields)


def factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Codes and values in order of first appearance, which the reader's categoricals are in."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes, column.array.categories
    return pd.factorize(column)


def as_text(cells: Any) -> Any:
    """A Series or Index as text, with its gaps. Before version 3, pandas would write "nan"."""
    return cells.astype("str").where(cells.notna())


def _number(tables: Tables, entity: str, notes: list[str]) -> pd.Index:
    """Replace the ids of users, or of items, by positions in every table; a gap becomes -1."""
    codes, rated = factorize(tables["ratings"][entity])
    tables["ratings"][entity] = pd.Series(codes, tables["ratings"].index, np.int32, copy=False)
    known = rated = pd.Index(rated, dtype="str")
    for kind, table in tables.items():
        names = [name for name in ID_COLUMNS[entity] if name in table]
        if kind == "ratings" or not names:
            continue
        matches, example = 0, None
        before = len(known)
        for name in names:
            # Hashing each distinct id once keeps the cost to that of the table's own rows.
            codes, ids = factorize(table[name])
            positions, known = pd.factorize(known.append(pd.Index(ids, dtype="str")))
            positions = positions[len(positions) - len(ids) :]
            table[name] = np.append(positions, -1).astype(np.int32)[codes]
            matches += int(np.count_nonzero(positions < len(rated)))
            example = example or next(iter(ids[:1]), None)
        if example and not matches:
            raise InputError(
                f"No {entity} of the {kind} file is in the ratings: it has ids such as "
                f"{example!r}, and the ratings have ids such as {rated[0]!r}"
            )
        if len(known) > before:
            notes.append(f"{kind}: added {len(known) - before:,} {entity}(s) with no ratings.")
    return known


def _writable(column: pd.Series) -> np.ndarray:
    """With no copy. pandas hands out read-only arrays, for which Numba would compile again."""
    return np.require(np.asarray(column.array), requirements=["C", "W"])


def _last_of_each_pair(ratings: pd.DataFrame, width: int, notes: list[str]) -> pd.DataFrame:
    rows, columns = ratings["user"].to_numpy(), ratings["item"].to_numpy()
    pairs = rows.astype(np.int32 if (int(rows.max()) + 1) * width < 2**31 else np.int64)
    pairs *= width
    pairs += columns
    ordered = np.sort(pairs)  # several times as fast as hashing, and most files have no repeats
    repeats = np.count_nonzero(ordered[1:] == ordered[:-1])
    if not repeats:
        return ratings
    if "time" in ratings:
        order, rule = np.argsort(ratings["time"].to_numpy(), kind="stable"), "the latest"
    else:
        order, rule = np.arange(len(pairs)), "the last in the file"
    notes.append(f"ratings: dropped {repeats:,} repeat(s) of a pair; {rule} counts.")
    is_kept = np.empty(len(pairs), bool)
    is_kept[order] = ~pd.Index(pairs[order]).duplicated(keep="last")
    return ratings[is_kept]


def _indicator(rows: Any, columns: Any, shape: tuple[int, int]) -> sparse.csr_array:
    places = np.asarray(rows, np.int32), np.asarray(columns, np.int32)
    matrix = sparse.csr_array((np.ones(len(rows)), places), shape=shape)
    matrix.data[:] = 1
    return matrix


def _decompositions(blocks: pd.DataFrame, items: int) -> dict[str, Decomposition]:
    blocks = blocks.dropna(subset="block")
    if "decomposition" not in blocks:
        blocks = blocks.assign(decomposition="blocks")
    found = {}
    for name, group in blocks.groupby("decomposition", sort=False):
        codes, names = pd.factorize(group["block"], sort=True)
        found[str(name)] = Decomposition(
            names, _indicator(group["item"], codes, (items, len(names)))
        )
    return found


def _tags(tags: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "column": tags["item"],
        "tag": tags["tag"],
        "count": tags.get("count", 1),
        "row": tags.get("user", -1),
        "time": tags.get("time", pd.NaT),
    }
    table = pd.DataFrame(columns).astype({"count": float, "row": np.int32, "time": TIME})
    keys = ["column", "tag", "row", "time"]
    return table.groupby(keys, sort=False, as_index=False, dropna=False).sum()[list(columns)]


def _summaries(summaries: pd.DataFrame, items: int, notes: list[str]) -> pd.Series:
    summaries = summaries.drop_duplicates(["item", "text"])
    texts = summaries.set_index("item")["text"]
    if texts.index.has_duplicates:
        notes.append(f"summaries: joined {texts.index.duplicated().sum():,} further text(s).")
        texts = texts.groupby(level=0).agg("\n".join)
    return texts.reindex(range(items)).rename_axis(None).fillna("")


def _trust(trust: pd.DataFrame, users: int, notes: list[str]) -> sparse.csr_array:
    links = trust[trust["user"] != trust["friend"]]
    matrix = _indicator(links["user"], links["friend"], (users, users))
    notes.append(
        f"trust: {matrix.nnz:,} directed links kept; dropped {len(trust) - len(links):,} "
        f"self-loop(s) and {len(links) - matrix.nnz:,} repeat(s)."
    )
    return matrix
