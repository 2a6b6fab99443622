"""The work of generating rollouts, estimated from the lengths of their texts without loading the model."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from harness.episodes.frames import Frame, get_frame
from harness.schema.cells import REAL_DIRECTION, Cell
from harness.scoring.choice_probability import get_frame_probability_scorer
from harness.spec import CHAT, Study

CHARACTERS_PER_TOKEN = 4
TEMPLATE_TOKEN_COUNT = 10  # the role markers around one request or observation
TYPICAL_REQUEST_TOKENS = 30  # for items that are not downloaded yet
TYPICAL_OBSERVATION_TOKENS = 15
TYPICAL_CALL_TOKENS = 40  # a thought and a tool call, unless the study's budgets are lower
# A generated token costs more than a prompt token, since it needs logits and attends on its own.
DECODE_COST_FACTOR = 1.5
TYPICAL_SHARED_DEPTH = 0.5  # the fraction of the blocks below the steered layer


def estimate_token_count(study: Study, cells: Iterable[Cell], requests: Sequence[str], item_count: int) -> float:
    """Return the number of prompt tokens whose forward pass costs as much as generating `cells` for `item_count` items.

    Every answer is assumed to reach `study.max_tokens`.

    Args:
        requests: The text of the items, or nothing if it is unknown.
    """
    request_tokens = fmean(map(len, requests)) / CHARACTERS_PER_TOKEN if requests else TYPICAL_REQUEST_TOKENS
    token_count = 0.0
    for cell in cells:
        frame = get_frame(cell.frame)
        prefix_length = sum(len(message.content) for message in frame.build_prefix_messages(study))
        prompt_tokens = prefix_length / CHARACTERS_PER_TOKEN + item_count * (request_tokens + TEMPLATE_TOKEN_COUNT)
        if cell.is_steered and not cell.ablate:
            prompt_tokens *= 1 - TYPICAL_SHARED_DEPTH
        token_count += prompt_tokens + item_count * study.sample_count * _estimate_episode_cost(study, frame)
    return token_count


def list_pilot_cells(study: Study, selected_dose_count: int) -> list[Cell]:
    """Return as many cells as the first pass of the pilot of `study` runs if it selects `selected_dose_count` doses."""
    if not study.pilot:
        return []
    grid_size = len(study.pilot.layers or study.pilot.depths) * len(study.pilot.doses or study.pilot.strengths)
    return [Cell(CHAT), *[Cell(CHAT, REAL_DIRECTION)] * (grid_size + selected_dose_count * study.random_directions)]


def _estimate_episode_cost(study: Study, frame: Frame) -> float:
    """Return the cost of an episode after its first prompt, in prompt tokens."""
    if get_frame_probability_scorer(study, frame.name):
        return TEMPLATE_TOKEN_COUNT
    if frame.has_tools:
        call_tokens = min(TYPICAL_CALL_TOKENS, study.agent.thought_tokens + study.agent.input_tokens)
        generated_tokens = call_tokens + study.max_tokens + 2 * study.reasoning_tokens
        return DECODE_COST_FACTOR * generated_tokens + TYPICAL_OBSERVATION_TOKENS + 2 * TEMPLATE_TOKEN_COUNT
    return DECODE_COST_FACTOR * frame.expected_completion_count * (study.max_tokens + study.reasoning_tokens)
