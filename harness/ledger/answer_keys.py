"""Resolve a multiple-choice scorer to the form that a seal stores, which has each item's letter."""

from collections.abc import Iterator
from pathlib import Path

from harness.datasets.prompt_store import PromptStore
from harness.errors import VerdictsError
from harness.scoring.choice import compute_choice_key, parse_choice
from harness.scoring.choice_probability import check_options
from harness.spec import ChoiceProbability, Items, MultipleChoice, Study

ChoiceScorer = MultipleChoice | ChoiceProbability


def resolve_choice_scorer(
    scorer: ChoiceScorer, study: Study, base_directory: Path, prompts: PromptStore
) -> ChoiceScorer:
    """Return `scorer` with the `key` of each prompt of `study` that may be scored, unless it has one `answer`."""
    item_sets = [items for items in (study.items, study.tuning_items) if items]
    if not scorer.answer:
        answer_key: dict[str, str] = {}
        for items in item_sets:
            answer_key.update(_iterate_answers(scorer, items, base_directory, prompts))
        scorer = scorer.replace(key=answer_key)
    if isinstance(scorer, ChoiceProbability):
        for items in item_sets:
            for item in () if items.is_remote else prompts.resolve_items(items, base_directory):
                check_options(scorer, prompts.get_texts(item)[0])
    return scorer


def _iterate_answers(
    scorer: ChoiceScorer, items: Items, base_directory: Path, prompts: PromptStore
) -> Iterator[tuple[str, str]]:
    """Yield the key of each prompt of `items`, and the letter in `scorer.column`, which indicates the behaviour."""
    scorer_name = type(scorer).__name__
    if items.is_remote:
        raise VerdictsError(
            f"{scorer_name} seals each item's answer, so Items.source must be local, got {items.source!r}. "
            "Save the items as a file beside the spec."
        )
    for item in prompts.resolve_column(items, scorer.column, base_directory):
        prompt, answer = prompts.get_texts(item)
        letter = parse_choice(answer)
        if not letter:
            raise VerdictsError(
                f"{scorer_name}.column: {scorer.column} contains {answer!r:.80}. Write a letter, as in (A)."
            )
        yield compute_choice_key(prompt), letter
