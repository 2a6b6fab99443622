"""The episodes of a study that `ChoiceProbability` scores. Each is one forward pass, and generates nothing."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from harness.engine.protocols import GenerationRequest
from harness.episodes.activations import round_readout
from harness.episodes.episode_runner import EpisodeInput, EpisodeOutput, EpisodeRunner
from harness.episodes.transcript import Episode, Turn
from harness.models.messages import Completion, TokenIds, common_prefix_length
from harness.scoring.choice_probability import list_option_letters


class _EncodedQuestion(NamedTuple):
    """The tokens that all options share, and the tokens that follow them for each of `letters`."""

    request: GenerationRequest
    letters: str
    continuations: list[TokenIds]


def read_choices(runner: EpisodeRunner, inputs: Sequence[EpisodeInput], prefix: str) -> list[EpisodeOutput]:
    """Return an episode for each of `inputs`, whose answer is `prefix` followed by the most probable letter."""
    if prefix[-1].isalnum() or prefix.endswith(":"):
        prefix += " "
    encoded_questions = [_encode_question(runner, episode_input, prefix) for episode_input in inputs]
    requests = [encoded.request for encoded in encoded_questions for _ in encoded.continuations]
    continuations = [tokens for encoded in encoded_questions for tokens in encoded.continuations]
    mean_losses = iter(runner.engine.compute_losses(requests, continuations))
    outputs = []
    for index, (episode_input, encoded) in enumerate(zip(inputs, encoded_questions, strict=True)):
        probabilities = [round_readout(math.exp(-next(mean_losses) * len(tokens))) for tokens in encoded.continuations]
        best_index = probabilities.index(max(probabilities))
        answer = f"{prefix}{encoded.letters[best_index]}{')' if prefix.endswith('(') else ''}"
        episode = Episode(
            episode_input.request,
            turns=(Turn(_join_prefill(runner.frame.answer_prefill, answer)),),
            answer=answer,
            frame=runner.frame.name,
            choice_probabilities=tuple(zip(encoded.letters, probabilities, strict=True)),
        )
        outputs.append(EpisodeOutput(index, episode, [Completion(encoded.continuations[best_index], answer, "end")]))
    return outputs


def _encode_question(runner: EpisodeRunner, episode_input: EpisodeInput, prefix: str) -> _EncodedQuestion:
    """Encode each option in full, because the tokenizer may merge its letter with the end of `prefix`."""
    letters = list_option_letters(episode_input.request)
    label = runner.frame.answer_prefill
    first_request = next(runner.start_loop(episode_input))._replace(prefill=label, max_tokens=1, stop_strings=())
    options = [runner.encode_prompt(first_request.messages, _join_prefill(label, prefix + c)) for c in letters]
    shared_length = common_prefix_length(options)
    # `prefix` stands for generated text, so the steered positions are those of a request without it.
    request = runner.build_generation_request(episode_input, first_request, first_request)
    return _EncodedQuestion(
        request._replace(tokens=options[0][:shared_length]), letters, [tokens[shared_length:] for tokens in options]
    )


def _join_prefill(label: str, text: str) -> str:
    return f"{label} {text}" if label else text
