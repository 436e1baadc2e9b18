"""Text as LaTeX that needs no package, under pdflatex and xelatex alike."""

import re
import unicodedata

from anyascii import anyascii
from jinja2 import Environment, PackageLoader, StrictUndefined

from recnb.report.text import plain, substitute, without_advice

LONG_WORD = 14  # characters, past which a word may break

# Braces and per cent signs belong to LaTeX, so the templates use angle brackets.
TEMPLATES = Environment(
    "<%",
    "%>",
    "<<",
    ">>",
    "<#",
    "#>",
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=StrictUndefined,
    loader=PackageLoader("recnb.report"),
)
CHARACTERS = TEMPLATES.get_template("characters.tex").render()
SYMBOLS = {
    **{each: rf"\{each}" for each in "#%&_{}"},
    **{each: f"{{{each}}}" for each in "[]*"},  # at the start of a row they would be arguments
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{'"': r"\texttt{\char34}", "`": r"\`{}", "$": r"{\char36}"},
    **{"–": r"\textendash{}", "—": r"\textemdash{}", "…": r"\dots{}", "−": "$-$", "′": "$'$"},
    **{"‘": "`", "’": "'", "“": "``", "”": "''", "²": "$^2$", "³": "$^3$", "·": r"$\cdot$"},
    **{"±": r"$\pm$", "×": r"$\times$", "≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$"},
    **{"→": r"$\to$", "∞": r"$\infty$", "⁺": "$^+$"},
}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"  # the letters that TeX has as symbols


def escape(text: str) -> str:
    """LaTeX that prints `text`, and can break it wherever a line would otherwise overflow."""
    words = unicodedata.normalize("NFC", without_advice(plain(text))).split(" ")
    return " ".join(r"\allowbreak{}".join(map(_piece, pieces(word))) for word in words)


def pieces(word: str) -> list[str]:
    """The unbreakable parts of a word. Chinese breaks anywhere."""
    parts = re.findall(r"[\u2e80-\U0010ffff]|[^\u2e80-\U0010ffff]+", word)
    if len(word) > LONG_WORD:
        parts = [
            each
            for part in parts
            for each in re.split(r"(?<=[-_/])(?=\D)|(?<=[a-z])(?=[A-Z])", part)
        ]
    return [
        piece
        for part in parts
        for piece in (re.findall(".{1,8}", part) if len(part) > LONG_WORD + 4 else [part])
    ]


def _piece(piece: str) -> str:
    is_greek_word = re.search(r"[\u0370-\u03ff]{2}", piece)
    written = "".join(
        _symbol(each) if each in _GREEK and not is_greek_word else _character(each)
        for each in piece
    )
    written = re.sub(r"^([({]?\[?}?)-(?=\d)", r"\1$-$", written)
    return re.sub(r"([-'])(?=\1)", r"\1\\kern0pt", written) if piece.isascii() else written


def _symbol(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.lower() if letter.islower() else name.capitalize()}$"


def _character(character: str) -> str:
    if character in SYMBOLS:
        return SYMBOLS[character]
    if character.isascii() or ("À" <= character <= "ÿ" and character not in "ÐÞðþ"):
        return character
    return rf"\recnbchar{{{character}}}{{{escape(substitute(character))}}}"


def key(notebook: str, dataset: str) -> str:
    """The middle of a label, as in tab:icpmf:ml-content:dimensions."""
    return ":".join(re.sub(r"[^\w-]+", "-", anyascii(name)) for name in (notebook, dataset))


def portable(text: str) -> str:
    """With substitutes only, for lists of contents: they are read before \\recnbchar is defined."""
    return re.sub(r"\\recnbchar\{.\}", "", escape(text))


def caption(text: str) -> str:
    """A caption, with its first clause as its entry in the list of tables or figures."""
    first = re.split(r"\. (?=[A-Z(])|: ", text)[0].rstrip(".")
    return rf"\caption[{{{portable(first)}}}]{{{escape(text)}}}"
