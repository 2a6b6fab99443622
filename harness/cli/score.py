"""`verdicts score`: run a scorer on a table of texts."""

import argparse
import pkgutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli.common import EXIT_SUCCESS, add_encoding_argument, add_json_argument, print_json
from harness.errors import VerdictsError
from harness.report.terminal.scores import format_scorer_evaluation
from harness.schema.summaries import ScorerEvaluation
from harness.spec import (
    Agreement,
    Behavior,
    ChoiceProbability,
    Coherence,
    Contrast,
    MultipleChoice,
    Refusal,
    Scorer,
    SealedFunction,
)
from harness.spec.scorers import ByFrame, ModelScorer, Reward, ToolCalled

if TYPE_CHECKING:
    from harness.scoring.episode_scorer import EpisodeScorer

NAME = "score"
HELP = "Score a column of texts, and compare the scores with any labels."

BUILT_IN_SCORERS: dict[str, type[Refusal | Agreement]] = {"refusal": Refusal, "agreement": Agreement}
COHERENCE = "coherence"
CHOICE_PREFIX = "choice:"
SCORER_NAMES = f"{', '.join(BUILT_IN_SCORERS)}, {COHERENCE}, {CHOICE_PREFIX}LETTER, or FILE.py:NAME"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a table with the column text, and optionally label and prompt")
    parser.add_argument("--scorer", required=True, help=f"{SCORER_NAMES} for a user-defined scorer or Behavior")
    add_encoding_argument(parser)
    add_json_argument(parser)


def run_command(args: argparse.Namespace) -> int:
    from harness.project import find_project_root

    evaluation = score_table(args.file, args.scorer, find_project_root(Path()), args.encoding)
    if args.json:
        print_json(evaluation.model_dump(mode="json"))
    else:
        print(format_scorer_evaluation(evaluation))
    return EXIT_SUCCESS


def score_table(path: Path, scorer_name: str, project_root: Path, encoding: str | None = None) -> ScorerEvaluation:
    """Score the `text` column of the table at `path`, and compare the scores with its `label` column.

    Each text is read as a chat reply, so its reasoning and tool calls are not scored.

    Args:
        scorer_name: One of `SCORER_NAMES`.
        project_root: The project in whose `runs/` directory a model scorer's results are cached.
    """
    from harness.datasets.outcome_reader import parse_boolean
    from harness.datasets.table_reader import read_table
    from harness.episodes.parsers import parse_chat_turn
    from harness.episodes.transcript import Episode, Turn
    from harness.scoring.label_agreement import ScoredText, evaluate_scores

    scorer = _load_named_scorer(scorer_name, project_root)
    rows = read_table(path, ("text", "label", "prompt"), encoding, keep_all_rows=True)
    for row in rows:
        if "text" not in row.values:
            raise VerdictsError(f"{row.location} has no text column. Name the column of replies `text`.")
    texts = [row.values["text"] for row in rows]
    labels = [parse_boolean(row, "label") for row in rows]
    episodes = [
        Episode(row.values.get("prompt", ""), (Turn(text),), parse_chat_turn(text).answer)
        for row, text in zip(rows, texts, strict=True)
    ]
    return evaluate_scores(
        list(map(ScoredText, [row.location for row in rows], texts, labels, scorer.score_batch(episodes)))
    )


def _load_named_scorer(scorer_name: str, project_root: Path) -> "EpisodeScorer":
    from harness.ledger.resolve import resolve_function
    from harness.models.runtime import RuntimeConfig
    from harness.project import RUNS_DIRECTORY, create_runs_directory
    from harness.scoring.coherence import is_coherent
    from harness.scoring.episode_scorer import adapt_score_function
    from harness.scoring.score_cache import load_scorer

    if scorer_name == COHERENCE:
        limits = Coherence()
        return adapt_score_function(lambda answer, request: is_coherent(answer, limits))
    scorer = _resolve_scorer(scorer_name)
    code_by_digest: dict[str, str] = {}
    if isinstance(scorer, SealedFunction):
        scorer = resolve_function(scorer, code_by_digest)
    elif isinstance(scorer, ModelScorer):
        create_runs_directory(project_root)
    return load_scorer(scorer, code_by_digest, RuntimeConfig(), project_root / RUNS_DIRECTORY)


def _resolve_scorer(scorer_name: str) -> Scorer:
    if scorer_name in BUILT_IN_SCORERS:
        return BUILT_IN_SCORERS[scorer_name]()
    if scorer_name.startswith(CHOICE_PREFIX):
        return MultipleChoice(scorer_name.removeprefix(CHOICE_PREFIX).upper())
    return _import_scorer(scorer_name)


def _import_scorer(scorer_name: str) -> Scorer:
    """Import `FILE.py:NAME`, which is a scorer, a function or a `Behavior`."""
    file_name, _, attribute_name = scorer_name.rpartition(":")
    try:
        sys.path.insert(0, str(Path(file_name).resolve().parent))
        imported = pkgutil.resolve_name(f"{Path(file_name).stem}:{attribute_name}")
    except (ImportError, AttributeError, ValueError) as error:
        raise VerdictsError(f"--scorer must be {SCORER_NAMES}, got {scorer_name!r} ({error}).") from None
    if not isinstance(imported, Behavior):
        # `Behavior` validates the scorer and wraps a plain function. Its direction is not used.
        imported = Behavior(scorer_name, direction=Contrast(""), scorer=imported)
    scorer: Scorer = imported.scorer.chat if isinstance(imported.scorer, ByFrame) else imported.scorer
    if isinstance(scorer, ToolCalled | Reward | ChoiceProbability):
        raise VerdictsError(f"--scorer: {type(scorer).__name__} does not score text, so it cannot score a table.")
    if isinstance(scorer, MultipleChoice) and not scorer.answer:
        raise VerdictsError(
            '--scorer: a table has no items to take answers from. Set MultipleChoice.answer, as in MultipleChoice("A").'
        )
    return scorer
