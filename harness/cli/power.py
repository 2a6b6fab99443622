"""The `--power` options of `verdicts plan`."""

import argparse
import math
from typing import TYPE_CHECKING

from harness.errors import VerdictsError

if TYPE_CHECKING:
    from harness.registration.model import Registration

DEFAULT_RATIOS = (0.43, 1.0, 1.45)  # the paper's attenuation, no change, and the paper's amplification


def add_power_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--power", action="store_true", help="simulate each spec's rule and gates")
    parser.add_argument(
        "--effect",
        type=float,
        default=40,
        metavar="POINTS",
        help="the true chat effect, or the top of the chat curve (default: 40)",
    )
    parser.add_argument(
        "--ratio",
        dest="ratios",
        type=float,
        nargs="+",
        default=DEFAULT_RATIOS,
        metavar="T",
        help="true values of T, potency or efficacy; for an effect, multiples of --effect (default: 0.43 1 1.45)",
    )
    parser.add_argument("--ec50", type=float, help="the true EC50 in chat (default: the middle of the doses)")
    parser.add_argument("--slope", type=float, default=3, help="the true slope of both curves (default: 3)")


def check_power_arguments(args: argparse.Namespace) -> None:
    if not 1 < args.effect <= 100:
        raise VerdictsError(f"--effect is in points and must be > 1 and <= 100, got {args.effect:g}.")
    for option, value in (("--ec50", args.ec50), ("--slope", args.slope)):
        if value is not None and not 0 < value < math.inf:
            raise VerdictsError(f"{option} must be > 0, got {value:g}.")


def describe_power(registration: "Registration", args: argparse.Namespace) -> str:
    """Return the power table of `registration` under the assumptions in `args`, or the reason why it has none."""
    from harness.registration.power import SIMULATED_INSTRUMENTS, Scenario, simulate_power
    from harness.report.terminal.power import format_power_table

    analysis = registration.analysis
    if not isinstance(analysis, SIMULATED_INSTRUMENTS) or not registration.get_item_count():
        return f"{registration.id}: power is simulated for a coupling, an effect or a curve whose N is known."
    scenarios = [Scenario(args.effect / 100, ratio, args.ec50, args.slope) for ratio in args.ratios]
    return format_power_table(registration, [simulate_power(registration, analysis, each) for each in scenarios])
