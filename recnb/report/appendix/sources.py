"""The papers and data sets behind some runs, from references.bib.

An entry is cited for a catalogue data set that names it, and wherever one of its `keywords` is
the name of a run's notebook, data set or method.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import bibtexparser
from bibtexparser.middlewares import LatexDecodingMiddleware

from recnb.data.catalogue import CATALOGUE
from recnb.report.appendix.runs import Run
from recnb.report.latex import TEMPLATES
from recnb.report.text import joined, listed
from recnb.study.saved import read_table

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

    authors: str
    title: str
    details: str


def bibliography() -> str:
    return TEMPLATES.get_template("references.bib").render()


def cited(runs: Sequence[Run]) -> list[Source]:
    keys, names = set(), set()
    for run in runs:
        dataset = run.record["parameters"]["dataset"]
        if dataset in CATALOGUE:
            keys.add(CATALOGUE[dataset].citation)
        methods = read_table(run.folder / "results.csv").method.unique()
        names |= set(map(_letters, [run.record["notebook"], dataset, *methods]))
    sources = []
    library = bibtexparser.parse_string(
        bibliography(), append_middleware=[LatexDecodingMiddleware()]
    )
    for entry in library.entries:
        fields = {field.key: field.value for field in entry.fields}
        keywords = set(map(_letters, fields.get("keywords", "").split(",")))
        if entry.key in keys or names & (keywords - {""}):
            where = ", ".join(form.format(fields[n]) for n, form in _DETAILS.items() if n in fields)
            details = joined(*(f"{part}." for part in (where, fields.get("note")) if part))
            sources.append(
                Source(listed(fields["author"].split(" and ")), fields["title"], details)
            )
    return sources


def _letters(name: str) -> str:
    """A name without its case, its punctuation or the variant after its comma."""
    return re.sub(r"[^a-z0-9+]", "", name.partition(", ")[0].lower())
