"""The published files of each catalogue data set, as tables for `assemble`."""

from pathlib import Path
from typing import Any

import pandas as pd

from recnb.data.assemble import Tables
from recnb.data.movielens import FLAGGED_WIDTH, flagged_films, listed_films

RATINGS = ["user", "item", "rating"]
DATED = [*RATINGS, "time"]


def _table(path: Path, names: list[str], **options: Any) -> pd.DataFrame:
    """The first columns of a file under these names, as text except for ratings and counts."""
    types = {name: float if name in ("rating", "count") else "str" for name in names}
    first = range(len(names))
    return pd.read_csv(path, names=names, usecols=first, dtype=types, na_filter=False, **options)


def _movielens_ratings(path: Path, **options: Any) -> pd.DataFrame:
    ratings = _table(path, DATED, **options)
    return ratings.assign(time=pd.to_datetime(ratings["time"].astype(int), unit="s"))


def ml_100k(folder: Path) -> Tables:
    films = _table(
        folder / "u.item", list(map(str, range(FLAGGED_WIDTH))), sep="|", encoding="latin-1"
    )
    ratings = _movielens_ratings(folder / "u.data", sep="\t")
    return {"ratings": ratings, "blocks": flagged_films(films)}


def ml_content(folder: Path) -> Tables:
    ratings = _movielens_ratings(folder / "ratings.csv", header=0)
    words = _table(
        folder / "tags.dat", ["id", "tag"], sep="\t", quoting=3, encoding_errors="replace"
    )
    tags = _table(folder / "movie_tags.dat", ["item", "id", "count"], sep="\t").merge(words)
    names = ["item", "title", "block", "tmdb", "text"]
    side = {
        "blocks": listed_films(_table(folder / "movies.csv", names[:3], header=0)),
        "tags": tags[["item", "tag", "count"]],
        "summaries": _table(folder / "movies_with_overview.csv", names, header=0)[["item", "text"]],
    }
    rated = ratings["item"].unique()
    return {"ratings": ratings} | {
        kind: rows[rows["item"].isin(rated)] for kind, rows in side.items()
    }


def douban_books(folder: Path) -> Tables:
    shelved = _table(folder / "book_shrink.csv", [*DATED, "tag"], header=0)
    shelved["time"] = pd.to_datetime(shelved["time"], format="ISO8601").dt.tz_convert(None)
    is_rated = shelved["rating"] > 0
    raters = shelved["user"][is_rated].unique()
    # The site's own user numbers go no further. Those who rated nothing get no number.
    numbers = pd.Series(range(1, len(raters) + 1), index=raters).astype("str")
    shelved["user"] = shelved["user"].map(numbers)
    tags = shelved.drop(columns="rating").assign(tag=shelved["tag"].str.split(",")).explode("tag")
    tags["tag"] = tags["tag"].astype("str").str.strip()
    books = pd.read_json(folder / "Book_info.json", orient="index", dtype=False, convert_axes=False)
    books = books.rename(columns={"content introduction": "text"}).reset_index(names="item")
    return {
        "ratings": shelved[is_rated][DATED],
        "tags": tags[tags["tag"] != ""],
        "summaries": books[["item"]].assign(text=books["text"].str.strip()),
        "titles": books[["item", "title"]],
    }


def epinions(folder: Path) -> Tables:
    return {
        "ratings": _table(folder / "ratings_data.txt", RATINGS, sep=r"\s+"),
        "trust": _table(folder / "trust_data.txt", ["user", "friend"], sep=r"\s+"),
    }


def lastfm(folder: Path) -> Tables:
    layout = {"sep": "\t", "header": 0, "quoting": 3}
    return {
        "ratings": _table(folder / "user_artists.dat", ["user", "item"], **layout),
        "titles": _table(
            folder / "artists.dat", ["item", "title"], encoding_errors="replace", **layout
        ),
        "trust": _table(folder / "user_friends.dat", ["user", "friend"], **layout),
    }


def ciao_dvd(folder: Path) -> Tables:
    reviews = _table(
        folder / "movie-ratings.txt", ["user", "item", "block", "review", "rating", "time"]
    )
    reviews["time"] = pd.to_datetime(reviews["time"], format="ISO8601")
    return {
        "ratings": reviews[DATED],
        "blocks": reviews[["item", "block"]].assign(decomposition="genre"),
        "trust": _table(folder / "trusts.txt", ["user", "friend"]),
    }


PARSERS = {
    "ml-100k": ml_100k,
    "douban-books": douban_books,
    "ml-content": ml_content,
    "epinions": epinions,
    "lastfm": lastfm,
    "ciao-dvd": ciao_dvd,
}
