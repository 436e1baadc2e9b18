"""MovieLens' tables of films, as tables of blocks that carry the titles."""

import pandas as pd

FLAGS = (  # noqa: SIM905
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
).split()
FLAGGED_WIDTH = 5 + len(FLAGS)


def flagged_films(films: pd.DataFrame) -> pd.DataFrame:
    """From `u.item`: the 19 genre flags, and the decade of the year in the title."""
    films = films.set_axis(["item", "title", "released", "video", "address", *FLAGS], axis=1)
    genres = films.melt(["item", "title"], FLAGS, "block", ignore_index=False).query("value == '1'")
    decades = films.assign(block=films["title"].str.extract(r".*\((\d{3})\d\)")[0] + "0s")
    parts = [genres.assign(decomposition="genre"), decades.assign(decomposition="decade")]
    return pd.concat(parts)[["item", "block", "decomposition", "title"]].dropna()


def listed_films(films: pd.DataFrame) -> pd.DataFrame:
    """As in `movies.csv`, where a cell lists several blocks with `|`. An item may have none."""
    films = films.assign(block=films["block"].str.split("|")).explode("block")
    blocks = films["block"].astype("str").str.strip()
    films["block"] = blocks.mask(blocks.isin(["", "(no genres listed)"]))
    return films.assign(decomposition="genre")
