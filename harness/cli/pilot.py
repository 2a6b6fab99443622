"""`verdicts pilot`: try specs on their pilot's items before sealing them."""

import argparse

from harness.cli.common import EXIT_ERROR, EXIT_SUCCESS, add_spec_selection_arguments, print_error
from harness.errors import VerdictsError

NAME = "pilot"
HELP = "Show effect, band and validity by layer and dose, on the pilot's items only. It costs no standing."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_spec_selection_arguments(parser)
    parser.add_argument("--replies", type=int, default=1, metavar="N", help="show N items' chat replies (default: 1)")
    parser.add_argument("--all-bands", action="store_true", help="run the random directions at every dose")
    parser.add_argument("--device", help="cuda, cuda:N, mps or cpu (default: the fastest available)")


def run_command(args: argparse.Namespace) -> int:
    from harness.ledger.store import Ledger
    from harness.models.runtime import RuntimeConfig
    from harness.plugin.collection import collect_specs
    from harness.report.terminal.pilot_preview import format_pilot_preview
    from harness.runner.engine_cache import EngineCache
    from harness.runner.inputs import create_inputs
    from harness.runner.pilot_preview import PreviewOptions, preview_pilots

    if args.replies < 0:
        raise VerdictsError(f"--replies must be >= 0, got {args.replies}.")
    specs = collect_specs(args.paths, args.keyword)
    engines, options = EngineCache(RuntimeConfig(device=args.device)), PreviewOptions(args.replies, args.all_bands)
    exit_code, preview_count = EXIT_SUCCESS, 0
    for item, case in sorted(specs.selected, key=lambda selected: selected[1].model_ids):  # each model loads once
        if not any(study.tuning_items for study in case.studies.values()):
            continue
        preview_count += 1
        try:
            inputs = create_inputs(specs.root)
            registration = specs.resolve_registration(item, case, inputs)
            for preview in preview_pilots(engines, Ledger(specs.root), registration, inputs, options):
                print(format_pilot_preview(preview), end="\n\n", flush=True)
        except VerdictsError as error:
            print_error(str(error), case.id)
            exit_code = EXIT_ERROR
    if not preview_count:
        raise VerdictsError(
            "No selected spec has items to pilot on. Set Study.pilot to select the layer and doses, or "
            "Study.match_items to try the given ones."
        )
    if skipped_count := len(specs.selected) - preview_count:
        print(f"Skipped {skipped_count} spec(s) with neither Study.pilot nor Study.match_items.")
    return exit_code
