"""A figure's width, colours and markers, and the look that each method gets from them."""

import zlib
from collections.abc import Iterable, Mapping
from itertools import product

WIDTH = 5.3  # inches, of a figure; on a plain LaTeX report's 4.8, its 9 pt type prints at 8

# Okabe and Ito's palette for the colour-blind, without its yellow, and two of Tol's colours.
BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
PINK = "#CC79A7"
ORANGE = "#E69F00"
SKY = "#56B4E9"
INDIGO = "#332288"
WINE = "#882255"
GREY = "#777777"
BLACK = "#000000"

COLOURS = (BLUE, RED, GREEN, PINK, ORANGE, SKY, INDIGO, WINE)
MARKERS = "osD^vPX<>d"  # no pentagon or hexagon, which look like a circle when small

Look = tuple[str, str]  # a colour and a marker, as matplotlib names them


def looks(methods: Iterable[str], given: Mapping[str, Look]) -> dict[str, Look]:
    """The look of each method of one figure.

    A method in `given` has that look. A variant, named "X, something", has X's colour and another
    marker. Any other name has a look that follows from its letters, unless the figure already
    has that marker or colour: no two methods of a figure should look alike, even in grey.
    """
    names = list(dict.fromkeys(methods))
    families = {name: _family(name, given) for name in names}
    chosen = {name: given[name] for name in families.values() if name in given}
    for family in sorted(set(families.values()) - set(chosen)):
        chosen[family] = _least_used(family, COLOURS, list(chosen.values()))
    for name in sorted(set(names) - set(chosen)):
        colour, _ = chosen[families[name]]
        chosen[name] = _least_used(name, [colour], list(chosen.values()))
    return {name: chosen[name] for name in names}


def _family(name: str, given: Mapping[str, Look]) -> str:
    """The method that `name` is a variant of, or else itself."""
    while name not in given and ", " in name:
        name = name.rpartition(", ")[0]
    return name


def _least_used(name: str, colours: Iterable[str], taken: list[Look]) -> Look:
    def crowding(look: Look) -> tuple[int, ...]:
        same_marker = sum(marker == look[1] for _, marker in taken)
        same_colour = sum(colour == look[0] for colour, _ in taken)
        return look in taken, same_marker, same_colour, zlib.crc32(f"{look}{name}".encode())

    return min(product(colours, MARKERS), key=crowding)
