"""Kill bank builds and merges at random moments, resume each, and compare it with the unbroken bank.

Both writers are covered where h5py is built with MPI.
"""

import argparse
import random
import sys
from collections import Counter
from itertools import cycle, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import conftest  # noqa: F401 (installs the toy models)
from banks import WRITERS, Kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="how many must land inside their phase")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    landed: Counter[tuple[str, str]] = Counter()
    outcomes = []
    with TemporaryDirectory() as folder:
        kills = Kills(Path(folder), random.Random(options.seed))
        cases = cycle(product([False, True], WRITERS, Kills.PHASES))
        for everyone, writer, phase in islice(cases, options.kills):
            outcomes += kills.strike(phase, writer, everyone)
            victim = (
                "one process"
                if phase == "merging"
                else f"{writer}, {'all ranks' if everyone else 'one rank'}"
            )
            landed[phase, victim] += 1
            print(f"{landed.total()} of {options.kills}", end="\r", file=sys.stderr)
    for (phase, victim), count in sorted(landed.items()):
        print(f"{count:4} kills while {phase} ({victim})")
    print(f"{len(outcomes) - landed.total():4} more came after their phase")
    print(f"{sum(outcomes)} of {len(outcomes)} resumed banks equal the unbroken one.")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
