"""Time recnb beside its peers, on the same data and cores, and print a Markdown table."""

import argparse
import sys
from importlib.metadata import PackageNotFoundError, version
from tempfile import TemporaryDirectory

import numba

from benchmarks import hardware, print_heading, print_row

PEERS = ["cornac", "implicit", "myfm", "pandas", "scikit-network", "scikit-surprise", "similaripy"]


def main() -> int:
    try:
        versions = ", ".join(f"{peer} {version(peer)}" for peer in PEERS)
    except PackageNotFoundError as error:
        sys.exit(f'{error.name} is missing. Install the peers: pip install -e ".[peers]"')
    # Only now, since kernels choose a cache at import.
    from benchmarks import demo, neighbours, ranking, rating, top_lists, whole_evaluation

    races = ranking.RACES | neighbours.RACES | rating.RACES | demo.RACES | top_lists.RACES
    races |= whole_evaluation.RACES
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(races)}; all by default")
    parser.add_argument("--repeats", type=int, default=3, help="runs behind each median")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in races]:
        parser.error(f"there is no {unknown[0]!r}: choose from {', '.join(races)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")

    print(f"Medians of {arguments.repeats} runs on {hardware()}. Peers: {versions}.")
    print("Compiling happens once per install; shared code counts in the first row that needs it.")
    times = ["Ours (s)", "Peer (s)", "Times as fast", "Target", "Compiling (s)"]
    print_heading("Work", "Ours", "Peer", *times, "Quality (ours, peer)", "Met")
    misses = 0
    for name in arguments.names or races:
        for race in races[name]():
            for found in race.outcomes(arguments.repeats):
                ratio = found.peer_seconds / found.seconds
                met = "yes" if ratio >= race.target else "no: speed"
                met = met if found.is_as_good else "no: quality"
                misses += met != "yes"
                numbers = found.seconds, found.peer_seconds, ratio, race.target
                cells = [*(f"{n:.3g}" for n in numbers), f"{found.compile_seconds:.1f}"]
                print_row([race.work, found.ours, found.peer, *cells, found.quality, met])
    return int(misses > 0)


if __name__ == "__main__":
    with TemporaryDirectory() as empty:  # so that everything is really compiled
        numba.config.CACHE_DIR = empty
        sys.exit(main())
