"""Whether a recomputed text agrees with a saved one. Only a measured number may differ.

A measured number is known by its form, in which no setting or count is written:

    +0.41, -0.0002    a difference has a sign, and two decimals or at least four
    ± 0.29            so has a spread, after its own sign
    0.8199            a mean has at least four decimals, and is 0.001 or more
    90.38             or it is a DOA, with two decimals and from 10 up
"""

import re

DOA_TOLERANCE = 0.02
TOLERANCE = 0.0005  # of every other metric

_NUMBER = re.compile(r"((?:(?<![\w.])[-+−])?(?<![\w.])\d+\.\d+(?![\de]|\.\d))")
_BOLD = re.compile(r";? ?font-weight: ?bold;?|</?(?:b|strong)>")


def agrees(saved: str, new: str, allowance: float = 0.0) -> bool:
    """Whether two texts are the same, but for measured numbers within their tolerance.

    `allowance` takes the place of the tolerance of four decimals, if it is larger.
    """
    # Bold marks a table's best mean, which between two close ones noise may decide.
    saved_parts, new_parts = (_NUMBER.split(_BOLD.sub("", text)) for text in (saved, new))
    words = [part.strip(" ") for part in saved_parts[::2]]
    if words != [part.strip(" ") for part in new_parts[::2]]:
        return False
    return all(
        old == now or _is_noise(old.replace("−", "-"), now.replace("−", "-"), before, allowance)
        for before, old, now in zip(words, saved_parts[1::2], new_parts[1::2], strict=False)
    )


def is_close(saved: float, new: float, tolerance: float, decimals: int) -> bool:
    """Whether a value is within `tolerance`, and keeps its sign when shown with `decimals`."""
    is_flipped = round(saved, decimals) * round(new, decimals) < 0
    rounding = 1e-6 * max(abs(saved), abs(new))  # the files hold seven digits
    return abs(saved - new) <= tolerance + rounding and not is_flipped


def _is_noise(saved: str, new: str, before: str, allowance: float) -> bool:
    """Whether two numbers that follow the words `before` are one measured value."""
    decimals, most = sorted(len(number.partition(".")[2]) for number in (saved, new))
    if decimals != most and decimals < 5:  # only a value given in full drops its last zeros
        return False
    has_sign = (saved[0] in "+-" or new[0] in "+-") and not before.endswith("=")
    is_difference = has_sign or before.endswith("±")
    smaller = min(float(saved), float(new))
    if decimals == 2 and (is_difference or smaller >= 10):
        return is_close(float(saved), float(new), DOA_TOLERANCE, decimals)
    if decimals >= 4 and (is_difference or smaller >= 0.001):
        return is_close(float(saved), float(new), max(TOLERANCE, allowance), 4)
    return False
