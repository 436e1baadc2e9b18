"""Which column is which: as the user says, by name, or by place where that is certain."""

import re
from dataclasses import dataclass
from typing import NoReturn

from recnb.data.files import dates, names
from recnb.data.files.cells import YES_OR_NO
from recnb.data.files.options import Reading
from recnb.errors import InputError

Row = list[str]
Roles = dict[str, int]  # the place of each role

NUMBER = re.compile(r"[-+\u2212]?(\d{1,8}([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")  # no time in seconds
NEVER_RATINGS = re.compile(r"^$|year$|index|^unnamed|(?<!pa)(?<!val)id$")
SEVERAL_IDS = re.compile(r"\[.*\]|\w*\d+([,;| ] ?\w*\d+)+")
RECIPES = 'see "Other layouts" in docs/own-files.md for a recipe that makes one row of each rating'

# The order of the columns in a file with no header. A column of dates may stand anywhere after
# the first two.
ORDER = {
    "ratings": ["user", "item", "rating"],
    "blocks": ["item", "block", "decomposition"],
    "tags": ["item", "tag", "count", "user"],
    "summaries": ["item", "text"],
    "trust": ["user", "friend", "weight"],
}


class NoItems(InputError):
    """A side file names the tags or blocks, and says nothing of any item."""


@dataclass
class Column:
    """What the first rows show of one column."""

    place: int
    name: str  # "" where there is no header
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def numbers(self) -> list[float]:
        found = filter(NUMBER.fullmatch, self.cells)
        return [float(cell.replace(",", ".").replace("\u2212", "-")) for cell in found]

    @property
    def has_dates(self) -> bool:
        return 2 * sum(map(dates.looks_like_date, self.filled)) > len(self.filled)

    @property
    def has_values(self) -> bool:
        """Whether it could hold ratings: numbers that are no dates, or yes and no."""
        is_yes_or_no = {cell.lower() for cell in self.filled} <= set(YES_OR_NO)
        return bool(self.filled) and not self.has_dates and (is_yes_or_no or bool(self.numbers))

    @property
    def may_be_days(self) -> bool:
        """Whether its numbers could all be years, or a spreadsheet's count of days."""
        return bool(self.numbers) and all(
            1900 <= number <= 2100 or dates.DAYS[0] <= number <= dates.DAYS[1]
            for number in self.numbers
        )

    @property
    def is_distinct(self) -> bool:
        return len(set(self.cells)) == len(self.cells)


def find_roles(header: Row, rows: list[Row], reading: Reading) -> Roles:
    """The place of each role, from a table's header (empty if it has none) and its first rows."""
    width = len(header) or max(map(len, rows))
    table = [
        Column(at, header[at] if header else "", [row[at] if at < len(row) else "" for row in rows])
        for at in range(width)
    ]
    roles, spare = _as_given(table, reading)
    if header:
        _by_name(table, roles, spare, reading)
    else:
        if reading.kind == "ratings" and _is_list_per_user(rows, table):
            _refuse_layout(reading, "a list of items for each user")
        _by_place(table, roles, spare, reading)
    if reading.kind == "ratings" and "rating" not in roles and table[roles["user"]].is_distinct:
        items = table[roles["item"]].cells
        if 2 * sum(bool(SEVERAL_IDS.fullmatch(cell)) for cell in items) > len(items):
            _refuse_layout(reading, "a list of items for each user")
    return {role: roles[role] for role in names.NAMES[reading.kind] if role in roles}


def _as_given(table: list[Column], reading: Reading) -> tuple[Roles, list[Column]]:
    """The roles that the option `columns` gives, and the columns of which it says nothing."""
    roles: Roles = {}
    settled = set()
    for key, role in reading.options.columns.items():
        if isinstance(key, int):
            found = table[key : key + 1]
        else:
            found = [each for each in table if each.name == key]
            found = found or [each for each in table if names.plain(each.name) == names.plain(key)]
        for column in found:
            settled.add(column.place)
            if role is not None and role not in names.NAMES[reading.kind]:
                continue  # a role of another kind of file
            reading.used.add(("columns", key))
            if role is not None and roles.setdefault(role, column.place) != column.place:
                raise InputError(
                    f"`columns` gives two columns of {reading.name} as the {role}, at places "
                    f"{roles[role]} and {column.place}. Give one of them, by its place."
                )
    return roles, [column for column in table if column.place not in settled]


def _by_name(table: list[Column], roles: Roles, spare: list[Column], reading: Reading) -> None:
    """Move each column with a known name from `spare` to `roles`, and refuse what stays unclear."""
    kind, header = reading.kind, [column.name for column in table]
    if not roles and names.is_list_of_names(kind, header):
        raise NoItems(f"{reading.name} only names the {kind} ({', '.join(header)}), and no items")
    for role in [role for role in names.NAMES[kind] if role not in roles]:
        found = [spare[at] for at in names.candidates(kind, role, [each.name for each in spare])]
        if len(found) > 1 and role not in ("time", "title"):
            one, other = found[:2]
            is_same = names.plain(one.name) == names.plain(other.name)
            both = (
                f"two columns named {one.name!r}" if is_same else f"{one.name!r} and {other.name!r}"
            )
            chosen = max(found, key=lambda each: names.plain(each.name).startswith(("user", "my")))
            raise InputError(
                f"{reading.name} has {both}: which is the {role}? Perhaps the one at place "
                f"{chosen.place}. "
                + reading.advice(columns={chosen.place if is_same else chosen.name: role})
            )
        if found:
            roles[role] = found[0].place
            spare.remove(found[0])
    missing = [role for role in ORDER[kind][:2] if role not in roles]
    # Ratings under an unknown name must not pass for one-class data, nor distrust for trust.
    values = [each for each in spare if each.has_values]
    values = [each for each in values if not NEVER_RATINGS.search(names.plain(each.name))]
    if kind == "ratings" and "rating" not in roles and values and not missing:
        missing = ["rating"]
    if kind == "trust" and "weight" not in roles and not missing:
        spare = [each for each in values if min(each.numbers, default=0) < 0]
        missing = ["weight"] if spare else []
    if missing:
        listed = ", ".join(map(repr, header[:20]))
        problem = f"has no {' or '.join(missing)} column: its columns are {listed}."
        _ask(problem, table, roles, spare, reading)


def _by_place(table: list[Column], roles: Roles, spare: list[Column], reading: Reading) -> None:
    """Give the remaining roles to the remaining columns in order, or refuse if that is a guess."""
    kind, given = reading.kind, dict(roles)
    wanted = [role for role in ORDER[kind] if role not in roles]
    left = [column for column in spare if column.filled or column.place < 2]
    while left and wanted and wanted[0] in ORDER[kind][:2]:
        roles[wanted.pop(0)] = left.pop(0).place
    if kind == "summaries":
        left = []  # the rest of the text
    times = [column for column in left if column.has_dates]
    left = [column for column in left if not column.has_dates]
    if len(times) == 1 and "time" in names.NAMES[kind]:
        roles.setdefault("time", times[0].place)
    is_certain = all(role in roles for role in ORDER[kind][:2])
    if left and wanted and is_certain:
        third, *others = left
        if kind == "blocks":
            # Numbers are weights. With another word in each row, the second column may be titles.
            is_titled = len(third.cells) > 2 and table[roles["block"]].is_distinct
            is_titled = is_titled and table[roles["item"]].is_distinct and len(set(third.cells)) > 1
            is_certain = not others and not is_titled
            if third.has_values:
                left = []
        else:
            rivals = [column for column in others[len(wanted) - 1 :] if column.has_values]
            is_certain = third.has_values and not third.may_be_days and not rivals
        roles.update(zip(wanted, [column.place for column in left], strict=False))
    if not is_certain:
        row = ", ".join(f"{each.place}: {each.cells[0][:40]!r}" for each in table[:20])
        problem = f"has no header, and its columns cannot be told apart. Its first row is {row}."
        _ask(problem, table, given, spare, reading)


def _is_list_per_user(rows: list[Row], table: list[Column]) -> bool:
    """Each row has another user and a length of its own, and is no rating with a date or note."""
    lengths = {len(row) for row in rows}
    has_gaps = any(not cell for row in rows for cell in row)
    is_ids = all(re.fullmatch(r"\D{0,10}\d\w*", cell) for row in rows for cell in row[1:])
    return (
        len(lengths) > 1
        and max(lengths) > 3
        and table[0].is_distinct
        and not has_gaps
        and (len(lengths) > 2 or (is_ids and not table[-1].has_dates))
    )


def _is_matrix(table: list[Column]) -> bool:
    """Three columns or more, after the users', hold nothing but small numbers and gaps."""
    cells = [cell for column in table[1:] for cell in column.cells[1:] if cell]
    rest = Column(1, "", [cell for cell in cells if cell.lower() not in ("na", "nan", "?", "-")])
    is_small = all(abs(number) <= 10 or number == 99 for number in rest.numbers)
    return len(table) > 3 and 0 < len(rest.numbers) == len(rest.cells) and is_small


def _refuse_layout(reading: Reading, layout: str) -> NoReturn:
    raise InputError(f"{reading.name} looks like {layout}: {RECIPES}.")


def _ask(
    problem: str, table: list[Column], roles: Roles, spare: list[Column], reading: Reading
) -> NoReturn:
    """Refuse, with the likeliest reading as options for the user to check."""
    likely = _likely_roles(table, roles, list(spare), reading.kind)
    if reading.kind == "ratings" and "item" not in roles:
        if _is_matrix(table) and (len(table) > 6 or table[0].is_distinct):
            _refuse_layout(reading, "a matrix of users by items, or a list of items for each user")
        if table[0].is_distinct and len(table) > 3:
            problem += f" (If each row is one user's list of items, {RECIPES}.)"
    if not set(ORDER[reading.kind][:2]) <= {*roles, *likely.values()}:
        way_out = "" if reading.kind == "ratings" else f" {reading.advice(file=False)}"
        raise InputError(f"{reading.name} {problem}{way_out}")
    mapping: dict[int | str, str | None] = {}
    for column in spare:
        if column.place in likely or not column.name or column.has_values:
            is_named = column.name and [each.name for each in table].count(column.name) == 1
            mapping[column.name if is_named else column.place] = likely.get(column.place)
    guess = ", ".join(f"the {role} in {table[at].name or at!r}" for at, role in likely.items())
    raise InputError(
        f"{reading.name} {problem} Perhaps it has {guess or 'nothing more'} (None, or false in "
        f"TOML, ignores a column). {reading.advice(columns=mapping)}"
    )


def _likely_roles(
    table: list[Column], roles: Roles, spare: list[Column], kind: str
) -> dict[int, str]:
    """A guess at the roles of the spare columns. It is only ever shown, and never used."""
    found = dict(roles)

    def take(role: str, options: list[Column]) -> None:
        options = [column for column in options if column in spare and column.filled]
        if role in names.NAMES[kind] and role not in found and options:
            found[role] = options[0].place
            spare.remove(options[0])

    if table[0].name:  # pandas' row numbers come before the ids
        spare = [each for each in spare if not re.match("$|unnamed", names.plain(each.name))]
    take("time", [each for each in spare if each.has_dates and each.place > 0])
    ids = [each for each in spare if all(each.cells) and not each.has_dates]
    ids = [each for each in ids if all(number.is_integer() for number in each.numbers)]
    is_tagging = kind == "tags" and len(ids) > 2 and not ids[2].has_values  # user, item, tag
    for role in ["user", "item"] if is_tagging else ORDER[kind][:2]:
        if role in ("user", "item", "friend"):
            take(role, ids + spare)
    words = [each for each in spare if not re.search("title|name|year|date|url", each.name.lower())]
    words.sort(key=lambda each: (each.has_values, len(set(each.cells)), -each.place))
    take("text", sorted(words, key=lambda each: -len("".join(each.cells))))
    if kind != "ratings":
        take("block", words)
        take("tag", words)
        take("title", [each for each in spare if each.is_distinct and not each.has_values])
    values = [each for each in spare if each.has_values and not each.may_be_days]
    if table[0].name:
        values = [each for each in spare if each.has_values]
        values = [each for each in values if not NEVER_RATINGS.search(names.plain(each.name))]
    if kind == "ratings" and "item" in found:
        # A column that never differs between the ratings of an item describes the item.
        items = table[found["item"]]
        pairs = {each.place: len(set(zip(items.cells, each.cells, strict=True))) for each in spare}
        fixed = [each for each in spare if pairs[each.place] == len(set(items.cells))]
        if len(values) > 1 and not items.is_distinct:
            values = [each for each in values if each not in fixed]
            whole = [each for each in fixed if all(map(float.is_integer, each.numbers))]
            take("block", [each for each in whole if each.has_values and not each.name])
        # Places on a map are no ratings.
        values = [each for each in values if not re.search(r"\.\d{5}", each.cells[0]) or each.name]
    values.sort(
        key=lambda each: (len(set(each.cells)) == 1, max(map(abs, each.numbers), default=1))
    )
    for role in ("rating", "count", "weight"):
        take(role, values)
    take("time", [each for each in spare if each.may_be_days and not each.name])
    return {
        at: role
        for role, at in sorted(found.items(), key=lambda pair: pair[1])
        if role not in roles
    }
