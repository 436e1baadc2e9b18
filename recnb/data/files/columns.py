"""Which column is which: as the user says, by name, or by place where that is certain."""

import re
from dataclasses import dataclass
from statistics import median
from typing import NoReturn

from recnb.data.files import dates, names
from recnb.data.files.cells import IDS, NUMBERS, YES_OR_NO
from recnb.data.files.options import Reading
from recnb.errors import InputError

Row = list[str]
Roles = dict[str, int]  # the place of each role

NUMBER = re.compile(r"[-+\u2212]?(\d{1,8}([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")  # no time in seconds
NEVER_RATINGS = re.compile(r"^$|year$|index|^unnamed|(?<!pa)(?<!val)id$")
SEVERAL_IDS = re.compile(r"\[.*\]|\w*\d+([,;| ] ?\w*\d+)+")
RECIPES = 'see "Other layouts" in docs/own-files.md for a recipe that makes one row of each pair'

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

    @property
    def has_written_dates(self) -> bool:
        """Dates that are not just digits, which ids may be as well."""
        return self.has_dates and not re.fullmatch(r"[\d.eE+]+", self.filled[0])

    def describes(self, ids: "Column") -> bool:
        """Whether it never differs between the rows of one id, as an item's genre does not."""
        return len(set(zip(ids.cells, self.cells, strict=True))) == len(set(ids.cells))


def find_roles(header: Row, rows: list[Row], reading: Reading) -> Roles:
    """The place of each role, from a table's header (empty if it has none) and its first rows."""
    width = len(header) or max(map(len, rows))
    table = [
        Column(at, header[at] if header else "", [row[at] if at < len(row) else "" for row in rows])
        for at in range(width)
    ]
    roles, spare = _as_given(table, reading)
    is_longer = max(map(len, rows)) > len(header)
    if reading.kind in ("ratings", "trust") and is_longer and _is_list_per_user(rows):
        _refuse_layout(reading, "a list for each user")
    if header:
        _by_name(table, roles, spare, reading)
    else:
        _by_place(table, roles, spare, reading)
    if reading.kind == "ratings" and "rating" not in roles and table[roles["user"]].is_distinct:
        items = table[roles["item"]].cells
        if 2 * sum(bool(SEVERAL_IDS.fullmatch(cell)) for cell in items) > len(items):
            _refuse_layout(reading, "a list for each user")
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
    if kind == "blocks" and len(left) == 1 and left[0].has_values:
        left = []  # weights
    roles.update(zip(wanted, [column.place for column in left], strict=False))
    placed = {role: table[at] for role, at in roles.items() if role not in given}
    extra = left[len(wanted) :] if wanted else []
    is_complete = all(role in roles for role in ORDER[kind][:2])
    if not is_complete or _is_doubtful(placed, extra):
        row = ", ".join(f"{each.place}: {each.cells[0][:40]!r}" for each in table[:20])
        problem = f"has no header, and its columns cannot be told apart. Its first row is {row}."
        _ask(problem, table, given, spare, reading)


def _is_doubtful(placed: dict[str, Column], extra: list[Column]) -> bool:
    """Whether the cells speak against the roles that they got by their place alone."""
    ids = [placed[role] for role in IDS if role in placed]
    value = next((placed[role] for role in NUMBERS if role in placed), None)
    if any(column.has_written_dates for column in ids):
        return True
    if "block" in placed:
        block, group = placed["block"], placed.get("decomposition")
        # Titles differ in every row, and a second column of genres shares names with the first.
        is_titles = block.is_distinct and all(column.is_distinct for column in ids)
        if group is None:
            return is_titles and len(block.cells) >= 10
        is_titles = is_titles and len(set(group.cells)) > 1 and len(group.cells) > 2
        return is_titles or bool(extra) or bool(set(block.filled) & set(group.filled))
    if value is None:
        return False
    if not value.has_values or value.may_be_days or any(column.has_values for column in extra):
        return True
    if "tag" in placed:  # three numbers and a date are as often a user, an item and a tag
        return placed["tag"].has_values and "time" in placed and "user" not in placed
    if "rating" in placed and max(value.numbers, default=0) > 10 and len(value.cells) >= 10:
        # These are counts of plays, or else ids: of a category, or of the items themselves.
        item = placed.get("item")
        if item and len(item.cells) - len(set(item.cells)) >= 10 and value.describes(item):
            return True
        is_dated = any(column.has_dates and column.is_distinct for column in ids[:1])
        return is_dated or median(value.numbers) >= 10_000
    return False


def _is_list_per_user(rows: list[Row]) -> bool:
    """Each row has a length of its own, and is no rating with a date or a note."""
    lengths = {len(row) for row in rows}
    if len(lengths) < 2 or max(lengths) < 4 or not all(cell for row in rows for cell in row):
        return False
    is_ids = all(re.fullmatch(r"\D{0,10}\d\w*", cell) for row in rows for cell in row[1:])
    has_other_users = len({row[0] for row in rows}) == len(rows)
    if len(lengths) > 2:
        return is_ids or has_other_users
    return is_ids and has_other_users and not dates.looks_like_date(max(rows, key=len)[-1])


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
            _refuse_layout(reading, "a matrix of users by items, or a list for each user")
        if table[0].is_distinct and len(table) > 2:
            problem += f" (If each row is one user's list, or a row of a matrix, {RECIPES}.)"
    flags = [column for column in table if set(column.filled) in ({"0", "1"}, {"0"}, {"1"})]
    if reading.kind in ("blocks", "tags") and len(flags) > 2:
        _refuse_layout(reading, f"a matrix of items by {reading.kind}")
    if not set(ORDER[reading.kind][:2]) <= {*roles, *likely.values()}:
        way_out = "" if reading.kind == "ratings" else f" {reading.advice(file=False)}"
        raise InputError(f"{reading.name} {problem} `columns` can say which is which.{way_out}")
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
    dated = [each for each in spare if each.has_dates]
    take("time", [each for each in dated if each.has_written_dates or each.place > 1])
    if len(table) > 2:
        take("time", [each for each in dated if each.is_distinct and each.place == 0])
    ids = [each for each in spare if all(each.cells) and not each.has_written_dates]
    ids = [each for each in ids if all(number.is_integer() for number in each.numbers)]
    is_tagging = kind == "tags" and len(ids) > 2  # user, item, tag
    for role in ["user", "item"] if is_tagging else ORDER[kind][:2]:
        if role in ("user", "item", "friend"):
            take(role, ids + spare)
    words = [each for each in spare if not re.search("title|name|year|date|url", each.name.lower())]
    words.sort(key=lambda each: (each.has_values, len(set(each.cells)), -each.place))
    take("text", sorted(words, key=lambda each: -len("".join(each.cells))))
    if kind != "ratings":
        take("block", [each for each in words if not each.is_distinct or len(each.cells) < 10])
        take("tag", words)
        titles = [each for each in spare if each.is_distinct and not each.has_values]
        take("title", [each for each in titles if not each.name])
    values = [each for each in spare if each.has_values and not each.may_be_days]
    if table[0].name:
        values = [each for each in spare if each.has_values]
        values = [each for each in values if not NEVER_RATINGS.search(names.plain(each.name))]
    if kind == "ratings" and "item" in found:
        items = table[found["item"]]
        fixed = [each for each in values if each.describes(items)]
        if not items.is_distinct and (len(values) > len(fixed) or not table[0].name):
            values = [each for each in values if each not in fixed]
            whole = [each for each in fixed if all(map(float.is_integer, each.numbers))]
            take("block", [each for each in whole if any(each.numbers) and not each.name])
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
