"""The names under which the field's files give each column."""

import re

USER = [
    "user",
    "customer reviewer reader member visitor person",
    "u username steam profile",
]
ITEM = [
    "item",
    "movie film book product artist song track game anime business app joke location venue",
    "i isbn parentasin asin",
    "recipe article video news",
]
TITLE = ["title", "movietitle booktitle itemtitle", "name"]
# Dates never stop a reading, so of two such columns the one that is listed first counts.
TIME = (  # noqa: SIM905
    "timestamp unixtimestamp unixtime unixreviewtime datetime date time ts ratedat ratedon "
    "ratingdate ratingtime daterated reviewdate reviewtime eventtime eventdate checkintime "
    "purchasedate orderdate transactiondate invoicedate watchedat createdat created dateadded"
).split()

# For each kind of table, its roles; the first two are required. Each role has groups of names,
# best group first. Two columns with names from one group are a question for the user.
NAMES = {
    "ratings": {
        "user": USER,
        "item": [*ITEM, "title"],
        "rating": [
            "rating rate score star overall userrating userscore myrating myscore yourrating "
            "bookrating starrating reviewscore",
            "preference value weight count play playcount",
            "click clicked like liked purchased bought watched recommended isrecommended votedup",
        ],
        "time": TIME,
        "block": [],  # these two only where `columns` says so
        "tag": [],
    },
    "blocks": {
        "item": [*ITEM, "id"],
        "block": ["block", "genre", "category categories", "group cluster class"],
        "decomposition": ["decomposition"],
        "title": TITLE,
    },
    "tags": {
        "item": [*ITEM, "id"],
        "tag": ["tag", "tagname keyword", "label"],
        "count": ["count", "tagweight", "weight"],
        "user": USER,
        "time": TIME,
    },
    "summaries": {
        "item": [*ITEM, "id"],
        "text": ["text", "summary", "description", "overview", "plot synopsis abstract content"],
        "title": TITLE,
    },
    "trust": {
        "user": [*USER, "truster trustor source from fromnode follower user1"],
        "friend": ["friend", "trustee target to tonode followee user2"],
        "weight": ["sign", "weight trust trustvalue", "value rating"],
    },
}


def plain(name: str) -> str:
    """A name in lower case, without punctuation or a type such as RecBole's `:token`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name).casefold()


def candidates(kind: str, role: str, header: list[str]) -> list[int]:
    """The places in a header with the best names for a role: none, one, or rivals."""
    names = [plain(name) for name in header]
    # `userId` is a better user than `user`, but `tag` is a better tag than `tagId`.
    endings = ["id", "", "s"] if role in ("user", "item", "friend") else ["", "s", "id"]
    for group in NAMES[kind][role]:
        found = []
        for word in group.split():
            best = next((word + ending for ending in endings if word + ending in names), None)
            found += [at for at, name in enumerate(names) if name == best]
        if found:
            return found
    return []


def is_list_of_names(kind: str, header: list[str]) -> bool:
    """Whether a header is like `tag_id, tag_name`: it names the tags or blocks, and no items."""
    if kind not in ("tags", "blocks") or len(header) != 2:
        return False
    pattern = r"(tag|keyword|block|genre|category)?(id|name|value|text|label)?"
    names = [plain(name) for name in header]
    role = list(NAMES[kind])[1]
    names_items = "id" in names and candidates(kind, role, header)
    return all(name and re.fullmatch(pattern, name) for name in names) and (
        any(name.endswith("id") for name in names) and not names_items
    )
