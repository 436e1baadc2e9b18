"""The papers and data sets behind some runs, from references.bib."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import bibtexparser
from bibtexparser.middlewares import LatexDecodingMiddleware

from recnb.data.catalogue import CATALOGUE
from recnb.report.latex import TEMPLATES
from recnb.report.text import joined, listed

_DETAILS = {
    "school": "Master's thesis, {}",
    "howpublished": "{}",
    "journal": "{}",
    "booktitle": "{}",
    "publisher": "{}",
    "volume": "vol. {}",
    "number": "no. {}",
    "pages": "pp. {}",
    "year": "{}",
}


class Source(NamedTuple):
    """Written out, since \\cite would be undefined in a thesis without our BibTeX file."""

    citation: str  # as in "Steck (2019)"
    authors: str
    title: str
    details: str


def bibliography() -> str:
    """The text of references.bib."""
    return TEMPLATES.get_template("references.bib").render()


@cache
def _entries() -> dict[str, dict[str, str]]:
    as_text = [LatexDecodingMiddleware()]
    entries = bibtexparser.parse_string(bibliography(), append_middleware=as_text).entries
    return {entry.key: {field.key: field.value for field in entry.fields} for entry in entries}


def source(key: str) -> Source:
    """The entry with this BibTeX key."""
    fields = _entries()[key]
    authors = [fields["author"]]
    surnames = authors
    if "howpublished" not in fields:  # which is by an institution, and not by people
        authors = fields["author"].split(" and ")
        surnames = [author.split()[-1] for author in authors]
    who = listed(surnames) if len(surnames) < 3 else f"{surnames[0]} et al."
    where = ", ".join(form.format(fields[n]) for n, form in _DETAILS.items() if n in fields)
    details = joined(*(f"{part}." for part in (where, fields.get("note")) if part))
    citation = f"{who} ({fields.get('year', 'undated')})"
    return Source(citation, listed(authors), fields["title"], details)


def of_data(dataset: str) -> list[str]:
    """The keys of a catalogue data set's entry, and of those with its name as their `keywords`."""
    if dataset not in CATALOGUE:
        return []
    side_data = [key for key, fields in _entries().items() if fields.get("keywords") == dataset]
    return [CATALOGUE[dataset].citation, *side_data]


def in_order(keys: Iterable[str]) -> list[Source]:
    """Each entry once, by author and year."""
    return sorted(map(source, set(keys)))
