"""Print the verdict rates of methods 1 and 2 on the simulated studies of `tests/support/simulations.py`."""

import argparse
import sys
from pathlib import Path

from tabulate import tabulate

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from simulations import NULL_SCENARIOS, POWER_SCENARIOS, count_roster_verdicts, count_verdicts

METHODS = (1, 2)


def print_error_rates(study_count: int) -> None:
    rows = []
    for name, scenario in (NULL_SCENARIOS | POWER_SCENARIOS).items():
        counts = [count_verdicts(scenario, study_count, method) for method in METHODS]
        rows.append([name, *(f"{(c['AMPLIFY'] + c['ATTENUATE']) / study_count:.1%}" for c in counts)])
    counts = [count_roster_verdicts(study_count, method) for method in METHODS]
    rows.append(["roster of nine, none attenuates", *(f"{c['TWO_SIDED'] / study_count:.1%}" for c in counts)])
    print(tabulate(rows, ["directional verdicts", *(f"method {method}" for method in METHODS)], tablefmt="github"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500, help="per scenario and method")
    print_error_rates(parser.parse_args().studies)
