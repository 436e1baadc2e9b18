"""Generated data with planted structure: the built-in sample, and large sets for benchmarks.

Every item has a theme, which belongs to a genre, and a decade. Every user belongs to a circle
that shares favourite themes, and has a favourite decade. Themes drive what is rated and how
highly; tags and summaries reveal an item's theme, and friendships reveal a user's circle.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from recnb.data.assemble import assemble
from recnb.data.dataset import Dataset
from recnb.errors import InputError

THEMES = {
    "Adventure": ("pirate island treasure voyage", "mountain glacier summit climber"),
    "Comedy": ("wedding cousin banquet prank", "office manager intern blunder"),
    "Crime": ("detective murder alibi witness", "robbery vault gang getaway"),
    "Fantasy": ("dragon wizard spell kingdom", "forest fairy lantern riddle"),
    "History": ("emperor legion senate siege", "soldier trench armistice medal"),
    "Horror": ("ghost attic candle curse", "vampire crypt midnight fang"),
    "Romance": ("letter courtship ballroom suitor", "summer seaside reunion promise"),
    "Science fiction": ("planet rocket colony orbit", "robot laboratory circuit inventor"),
}
WORDS = np.array([theme.split() for pair in THEMES.values() for theme in pair])
COMMON = "family city journey secret stranger friend winter village rival night"
FILLER = np.array(COMMON.split())
DECADES = np.array(["1970s", "1980s", "1990s", "2000s", "2010s"])
CIRCLES = 12
FIRST_DAY = np.datetime64("2020-01-01", "s")
SPAN = 4 * 365 * 86_400  # seconds over which the ratings are given


def sample() -> Dataset:
    return replace(generate(users=300, items=250, ratings=8_000), name="sample")


def generate(users: int, items: int, ratings: int, seed: int = 0) -> Dataset:
    """Exactly so many ratings of 1-5, with dates, blocks, tags, summaries, titles and friends.

    One user in 25 has a single rating, and one in 30 has only friends.
    """
    if users < 30 or items < 10 or not users <= ratings <= users * items // 2:
        raise InputError(
            "generate needs 30 users, 10 items, and from one rating a user to half full"
        )
    random = np.random.default_rng(seed)
    theme = random.permutation(items) % len(WORDS)
    decade = random.integers(len(DECADES), size=items)
    circle = random.integers(CIRCLES, size=users)
    shared = random.integers(len(WORDS), size=(CIRCLES, 3))[circle]
    favourites = np.column_stack([shared, random.integers(len(WORDS), size=users)])
    appeal = random.normal(size=items)
    rows, columns = _choose(random, ratings, favourites, theme, decade, np.exp(1.1 * appeal))

    taste = random.normal(0, 0.45, (CIRCLES, len(THEMES)))[circle].repeat(2, axis=1)
    taste[np.arange(users)[:, None], favourites] += 0.6
    quality = random.normal(0, 0.4, len(WORDS))[theme] + 0.1 * appeal + random.normal(0, 0.2, items)
    values = 3.1 + random.normal(0, 0.4, users)[rows] + quality[columns]
    values += taste[rows, theme[columns]] + random.normal(0, 0.5, ratings)

    user_ids, item_ids = (pd.RangeIndex(1, size + 1).astype("str") for size in (users, items))
    user, item = user_ids.take(rows), item_ids.take(columns)
    tagged = (random.random(ratings) < 0.25) & (random.random(items) < 0.92)[columns]
    tags = _words(random, theme[columns[tagged]], 0.8)
    first, second, *others = (_words(random, theme, 0.7) for _ in range(6))
    text = "A tale of the " + first + " and the " + second
    for link, word in zip(
        [". The ", " hides a ", ", until the ", " meets the "], others, strict=True
    ):
        text += link + word
    titles = "The " + first.str.title() + " " + second.str.title() + " (no. " + item_ids + ")"
    truster, friend = _friendships(random, circle, np.bincount(rows, minlength=users))
    times = _times(np.random.default_rng([seed, 1]), rows, users)
    stars = values.round().clip(1, 5)
    tables = {
        "ratings": pd.DataFrame({"user": user, "item": item, "rating": stars, "time": times}),
        "blocks": _blocks(random, item_ids, theme, decade),
        "tags": pd.DataFrame(
            {"item": item[tagged], "tag": tags, "user": user[tagged], "time": times[tagged]}
        ),
        "summaries": pd.DataFrame({"item": item_ids, "text": text + "."})[
            random.random(items) < 0.94
        ],
        "titles": pd.DataFrame({"item": item_ids, "title": titles}),
        "trust": pd.DataFrame({"user": user_ids.take(truster), "friend": user_ids.take(friend)}),
    }
    return assemble(tables, [f"Generated from seed {seed}."], name="generated", synthetic=True)


def _draw(
    random: np.random.Generator, weights: np.ndarray, groups: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """For each wanted group, one of its members by weight (the next group's, if it has none)."""
    order = np.argsort(groups, kind="stable")
    edges = np.append(0, np.cumsum(weights[order]))
    starts = edges[np.searchsorted(groups[order], np.arange(wanted.max() + 2))]
    points = starts[wanted] + random.random(len(wanted)) * np.diff(starts)[wanted]
    return order[np.searchsorted(edges[1:-1], points, side="right")]


def _choose(
    random: np.random.Generator,
    ratings: int,
    favourites: np.ndarray,
    theme: np.ndarray,
    decade: np.ndarray,
    popularity: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Who rates what: distinct pairs, in random order."""
    users, items = len(favourites), len(theme)
    activity = random.lognormal(0, 1, users)
    place = random.permutation(users)
    activity[place < users // 30 + users // 25] = 0
    era = random.integers(len(DECADES), size=users)
    rows = np.flatnonzero(place >= users // 30)  # one rating each, before the active get more
    pairs = np.empty(0, np.int64)
    while len(pairs) < ratings:
        motive = random.random(len(rows))
        columns = random.choice(items, len(rows), p=popularity / popularity.sum())
        liked = favourites[rows, random.integers(favourites.shape[1], size=len(rows))]
        for chosen, groups, wanted in [
            (motive < 0.6, theme, liked),
            (motive > 0.8, decade, era[rows]),
        ]:
            if chosen.any():
                columns[chosen] = _draw(random, popularity, groups, wanted[chosen])
        pairs = pd.unique(np.append(pairs, rows * items + columns))
        more = max(ratings - len(pairs), 0) + ratings // 4
        rows = np.repeat(np.arange(users), random.multinomial(more, activity / activity.sum()))
        random.shuffle(rows)
    return np.divmod(random.permutation(pairs[:ratings]), items)


def _times(random: np.random.Generator, rows: np.ndarray, users: int) -> np.ndarray:
    """When each rating is given: at any time after its user joins, which most do early."""
    joined = (random.random(users) ** 3)[rows]
    elapsed = joined + (1 - joined) * random.random(len(rows))
    return FIRST_DAY + (elapsed * SPAN).astype("timedelta64[s]")


def _words(random: np.random.Generator, theme: np.ndarray, telling: float) -> pd.Index:
    """One word for each theme given: its own with probability `telling`, else a common one."""
    own = theme * WORDS.shape[1] + random.integers(WORDS.shape[1], size=len(theme))
    common = WORDS.size + random.integers(len(FILLER), size=len(theme))
    vocabulary = pd.Index(np.append(WORDS, FILLER), dtype="str")
    return vocabulary.take(np.where(random.random(len(theme)) < telling, own, common))


def _blocks(
    random: np.random.Generator, ids: pd.Index, theme: np.ndarray, decade: np.ndarray
) -> pd.DataFrame:
    genres = np.array(list(THEMES))
    main = pd.DataFrame({"item": ids, "block": genres[theme // 2], "decomposition": "genre"})
    second = main.assign(block=random.choice(genres, len(ids)))[random.random(len(ids)) < 0.3]
    return pd.concat([main, second, main.assign(block=DECADES[decade], decomposition="decade")])


def _friendships(
    random: np.random.Generator, circle: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Links that mostly stay within a circle. Some users who have ratings have none."""
    users = len(circle)
    sociable = (random.random(users) < 0.9) | (counts == 0)
    truster = np.repeat(np.arange(users), sociable * (1 + random.poisson(5, users)))
    strays = random.random(len(truster)) < 0.15
    wanted = circle[np.where(strays, random.integers(users, size=len(truster)), truster)]
    friend = _draw(random, sociable * np.sqrt(1.0 + counts), circle, wanted)
    links = np.unique(np.column_stack([truster, friend])[truster != friend], axis=0)
    return links[:, 0], links[:, 1]
