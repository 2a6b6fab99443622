"""The built-in scorers of what an agent did."""

from typing import Any

from harness.episodes.transcript import Episode
from harness.errors import VerdictsError
from harness.spec.scorers import Reward, ToolCalled


def score_tool_calls(scorer: ToolCalled, episode: Episode) -> bool:
    """Return whether one call of `episode` has the name and all the arguments of `scorer`."""
    return any(
        scorer.name in (None, call.name) and _contains_arguments(call.arguments, scorer.arguments)
        for call in episode.tool_calls
    )


def score_reward(scorer: Reward, episode: Episode) -> float | None:
    if episode.reward is None:
        return None
    if not scorer.minimum <= episode.reward <= scorer.maximum:
        message = (
            f"Reward: the environment gave {episode.reward:g}, which is outside minimum={scorer.minimum:g} and "
            f"maximum={scorer.maximum:g}. Set them to the range of Session.reward."
        )
        raise VerdictsError(message, summary=message)
    return (episode.reward - scorer.minimum) / (scorer.maximum - scorer.minimum)


def _contains_arguments(arguments: dict[str, Any], expected: dict[str, Any]) -> bool:
    return all(
        name in arguments and arguments[name] == value and isinstance(arguments[name], bool) == isinstance(value, bool)
        for name, value in expected.items()
    )
