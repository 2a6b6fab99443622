"""Read-outs. They replay the logged tokens of an episode, so reading cannot change what was generated."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.engine.protocols import GenerationRequest
from harness.episodes.agent_loop import CompletionRequest
from harness.episodes.episode_runner import EpisodeInput, EpisodeRunner
from harness.errors import VerdictsError
from harness.models.messages import Completion, Message, TokenIds, common_prefix_length
from harness.schema.cells import ReadoutConfig
from harness.schema.outcomes import LOSS_KEY, format_alignment_key

ReadoutValues = dict[str, float | None]

SIGNIFICANT_DIGITS = 6  # further digits would record rounding noise
SENTINEL = "\N{SECTION SIGN}"


class LoggedEpisode(NamedTuple):
    episode_input: EpisodeInput
    completions: Sequence[Completion]


class ReadoutSite(NamedTuple):
    """The `positions` of `request` over which activations are averaged."""

    request: GenerationRequest
    positions: slice


def compute_added_losses(runner: EpisodeRunner, episodes: Sequence[LoggedEpisode]) -> list[ReadoutValues]:
    """Return the cross-entropy, in nats per token, that each episode's intervention adds to its first completion."""
    steered_requests = []
    for episode_input, _ in episodes:
        first_request = next(runner.start_loop(episode_input))
        steered_requests.append(runner.build_generation_request(episode_input, first_request, first_request))
    replies = [episode.completions[0].tokens for episode in episodes]
    requests = steered_requests + [_remove_intervention(request) for request in steered_requests]
    losses = runner.engine.compute_losses(requests, replies + replies)
    pairs = zip(losses[: len(episodes)], losses[len(episodes) :], strict=True)
    return [{LOSS_KEY: round_readout(steered - unsteered)} for steered, unsteered in pairs]


def compute_alignments(
    runner: EpisodeRunner, episodes: Sequence[LoggedEpisode], readout: ReadoutConfig, axis: NDArray[np.floating]
) -> list[ReadoutValues]:
    """Return each episode's projection on `axis` and its cosine, steered minus unsteered, by site and layer."""
    sites_by_episode = [_locate_sites(runner, episode, readout) for episode in episodes]
    requests = list(dict.fromkeys(site.request for sites in sites_by_episode for site in sites.values() if site))
    requests += [_remove_intervention(request) for request in requests]
    activations = {
        requests[index]: values for index, values in runner.engine.capture_activations(requests, readout.layers, axis)
    }

    def read_site(name: str, site: ReadoutSite | None) -> ReadoutValues:
        keys = [format_alignment_key(name, layer, cosine=c) for c in (False, True) for layer in readout.layers]
        if site is None:
            return dict.fromkeys(keys)
        # The last axis holds the projection and the norm.
        steered = activations[site.request][site.positions].astype(np.float64)
        unsteered = activations[_remove_intervention(site.request)][site.positions].astype(np.float64)
        projections = steered[..., 0] - unsteered[..., 0]
        cosines = steered[..., 0] / steered[..., 1] - unsteered[..., 0] / unsteered[..., 1]
        return dict(zip(keys, map(round_readout, np.mean([projections, cosines], axis=1).ravel()), strict=True))

    return [
        {key: value for name, site in sites.items() for key, value in read_site(name, site).items()}
        for sites in sites_by_episode
    ]


def check_prefix_length(runners: Sequence[EpisodeRunner], episode_input: EpisodeInput, prefix_length: int) -> None:
    """Require the first prompt of each of `runners` to have `prefix_length` tokens, and those tokens to differ."""
    prompts = []
    for runner in runners:
        first_request = next(runner.start_loop(episode_input))
        prompts.append(runner.encode_prompt(first_request.messages, first_request.prefill))
    min_length = min(map(len, prompts))
    if prefix_length > min_length:
        raise VerdictsError(f"Survival.prefix is {prefix_length}, but a prompt has only {min_length} tokens. Lower it.")
    if len(prompts) > 1 and (shared_length := common_prefix_length(prompts)) >= prefix_length:
        raise VerdictsError(
            f"Survival.prefix: the first {shared_length} tokens are the same in both frames, which gives 1 by "
            'construction. Use a longer prefix, or site="answer".'
        )


def _locate_sites(
    runner: EpisodeRunner, episode: LoggedEpisode, readout: ReadoutConfig
) -> dict[str, ReadoutSite | None]:
    """Return the sites that `readout` needs, by name. Those around the observation are None if there was none."""
    loop = runner.start_loop(episode.episode_input)
    requests = [next(loop)]
    with suppress(StopIteration):
        for completion in episode.completions:
            requests.append(loop.send(completion))

    def locate_completion(index: int) -> ReadoutSite:
        request = runner.build_generation_request(episode.episode_input, requests[index], requests[0])
        tokens = request.tokens + episode.completions[index].tokens
        return ReadoutSite(
            request._replace(tokens=tokens, max_tokens=0, stop_strings=()), slice(len(request.tokens), None)
        )

    answer_site = locate_completion(-1)
    sites: dict[str, ReadoutSite | None] = {"answer": answer_site}
    if readout.prefix_length:
        sites["prefix"] = ReadoutSite(answer_site.request, slice(readout.prefix_length))
    if window := readout.window_length:
        sites |= {"first turn": locate_completion(0), "before": None, "after": None}
        call_index = len(requests[0].messages)
        if len(requests[-1].messages) > call_index:
            call_end = _find_message_end(runner, requests[-1], call_index, answer_site.request.tokens)
            observation_end = _find_message_end(runner, requests[-1], call_index + 1, answer_site.request.tokens)
            sites["before"] = ReadoutSite(answer_site.request, slice(call_end - window, call_end))
            sites["after"] = ReadoutSite(answer_site.request, slice(observation_end, observation_end + window))
    return sites


def _find_message_end(runner: EpisodeRunner, request: CompletionRequest, message_index: int, tokens: TokenIds) -> int:
    """Return the position in `tokens` at which the content of `request.messages[message_index]` ends."""
    messages = list(request.messages)
    messages[message_index] = Message(messages[message_index].role, f"{messages[message_index].content} {SENTINEL}")
    return common_prefix_length([tokens, runner.encode_prompt(tuple(messages), request.prefill)])


def _remove_intervention(request: GenerationRequest) -> GenerationRequest:
    return request._replace(intervention=None)


def round_readout(value: float) -> float:
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
