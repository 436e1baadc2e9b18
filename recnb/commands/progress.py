"""Pass on the progress bars of a notebook's kernel to a terminal, or to a log."""

import re
import shutil
import sys
from time import monotonic

LOG_SECONDS = 20.0

_BAR = re.compile(r"(?P<label>.*?): +\d+%\|.*\| (?P<done>\d+)/(?P<total>\d+) \[.*<(?P<left>[\d:]*)")


def say(line: str) -> None:
    """Print a line in one piece, since notebooks that run side by side share the output."""
    print(f"{line}\n", end="", flush=True)


class Progress:
    """A terminal gets the bar itself. A file or a pipe gets a plain line now and then."""

    def __init__(self, notebook: str) -> None:
        self.notebook = notebook
        self.logged_at = monotonic()

    def show(self, bar: str) -> None:
        """Take tqdm's latest line, which is empty when a bar is closed."""
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1  # a wrapped line cannot be overwritten
            print(f"\r{bar[-width:]:<{width}}\r", end="", file=sys.stderr, flush=True)
        is_due = monotonic() - self.logged_at >= LOG_SECONDS
        if is_due and not sys.stdout.isatty() and (found := _BAR.match(bar)):
            line = "  {}, {label}: {done} of {total} fits done".format(
                self.notebook, **found.groupdict()
            )
            if found["left"]:
                line += f", {found['left']} left"
            say(line)
            self.logged_at = monotonic()
