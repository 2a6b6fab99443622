"""`verdicts plan`: estimate the cost and power of specs without running them."""

import argparse
from contextlib import suppress

from harness.cli.common import (
    EXIT_ERROR,
    EXIT_SUCCESS,
    add_spec_selection_arguments,
    add_verbose_argument,
    print_errors,
)
from harness.cli.power import add_power_arguments, check_power_arguments, describe_power
from harness.errors import VerdictsError

NAME = "plan"
HELP = "Show each spec's cells, rollouts, download, memory and time, what is logged, and the standing it will get."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_spec_selection_arguments(parser)
    add_verbose_argument(parser)
    add_power_arguments(parser)


def run_command(args: argparse.Namespace) -> int:
    from harness.audit.auditor import forecast_standing
    from harness.audit.reassessment import reassess_result
    from harness.ledger.sealing import SealMismatchError, get_matching_seal, preview_seal
    from harness.ledger.store import Ledger
    from harness.plugin.collection import collect_specs
    from harness.report.terminal.plans import RegistrationPlan, format_plans
    from harness.report.terminal.text import join_blocks
    from harness.report.terminal.verdicts import format_verdict
    from harness.runner.cost_estimate import estimate_costs
    from harness.runner.inputs import create_inputs

    check_power_arguments(args)
    specs = collect_specs(args.paths, args.keyword)
    ledger = Ledger(specs.root)
    ledger.check_git()
    plans, power_tables, errors_by_id = [], [], {}
    for item, case in specs.selected:
        try:
            inputs = create_inputs(specs.root)
            registration = specs.resolve_registration(item, case, inputs)
            seal = None
            with suppress(SealMismatchError):
                seal = get_matching_seal(ledger, registration, inputs)
                registration = seal.registration
            model_ids = [study.model.id for study in registration.studies.values()]
            costs = list(zip(model_ids, estimate_costs(ledger, registration, seal, inputs), strict=True))
            assessment = forecast_standing(ledger, seal or preview_seal(ledger, registration, inputs))
            verdict = None
            results = [run for run in ledger.list_run_results(case.id) if seal and run.seal_digest == seal.digest]
            if seal and results:
                verdict = format_verdict(results[0].measurement.verdict, reassess_result(ledger, seal, results[0]))
            plans.append(RegistrationPlan(case.id, verdict, *assessment, costs))
            if args.power:
                power_tables.append(describe_power(registration, args))
        except VerdictsError as error:
            errors_by_id[case.id] = str(error)
    print_errors(errors_by_id)
    print(join_blocks([format_plans(plans, args.verbose), *power_tables]))
    return EXIT_ERROR if errors_by_id else EXIT_SUCCESS
