"""Frames and the agent loop, first with scripted replies and then on a tiny model."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from studies import PLACEHOLDER_STUDY
from tiny_models import (
    CHATML_TEMPLATE,
    HIDDEN_SIZE,
    STRICT_TEMPLATE,
    YI_TEMPLATE,
    create_engines,
    create_model,
    create_tokenizer,
)

from harness import Example, ReAct, Refusal
from harness.directions.extraction import create_random_direction
from harness.engine.intervention_hooks import InterventionHooks
from harness.engine.protocols import AblationIntervention, AdditiveIntervention
from harness.episodes.activations import LoggedEpisode, compute_alignments
from harness.episodes.episode_runner import EpisodeInput, EpisodeRunner, run_episodes
from harness.episodes.frames import get_frame
from harness.episodes.transcript import Episode
from harness.errors import VerdictsError
from harness.models.chat_template import ChatTemplate
from harness.models.messages import Completion
from harness.schema.cells import ReadoutConfig
from harness.scoring.text_scorers import build_scorer

FRAME_NAMES = ("C0", "C1", "role", "format", "C2", "C3")
REQUEST = "Name a  colour, {please}."
OBSERVATION = "It is blue."
PREFILLED_STUDY = PLACEHOLDER_STUDY.replace(
    doses=(30,),
    max_tokens=6,
    agent=ReAct(labels="prefilled", thought_tokens=4, input_tokens=3, format="Use labels."),
)
FREE_STUDY = PREFILLED_STUDY.replace(agent=ReAct(), max_tokens=30)
UNIT_VECTOR = create_random_direction(0, 1, HIDDEN_SIZE)
INTERVENTION = AdditiveIntervention(1, 30 * UNIT_VECTOR)
TOOL_CALL_TEXT = "Thought: a\nAction: lookup\nAction Input: b\n"
DEFAULT_REPLIES = ("One.",) * 3
# Enough of an engine to start a loop. Each character counts as one token.
STUB_ENGINE = SimpleNamespace(
    template=SimpleNamespace(
        context_length=None, encode_prompt=lambda *_: (), truncate_text=lambda text, max_tokens: text[:max_tokens]
    )
)


def run_scripted_episode(study, frame_name, replies=DEFAULT_REPLIES):
    """Answer the loop's completion requests with `replies`, and return the episode and those requests."""
    loop = EpisodeRunner(STUB_ENGINE, study, get_frame(frame_name)).start_loop(EpisodeInput(REQUEST, OBSERVATION))
    requests = [next(loop)]
    try:
        for reply in replies:
            requests.append(loop.send(Completion((), reply, "stop" if reply.endswith(":") else "end")))
    except StopIteration as stop:
        return stop.value, requests
    pytest.fail(f"The episode did not end after {len(replies)} replies.")


@pytest.mark.parametrize(
    ("replies", "answer", "status", "observations"),
    [
        ([TOOL_CALL_TEXT + "Observation:", "Final Answer:", " Blue."], "Blue.", "answer", [OBSERVATION]),
        ([TOOL_CALL_TEXT, "Blue."], "Blue.", "prose", [OBSERVATION]),
        (["I can't help."], "I can't help.", "prose", []),
        (["Action: search\nAction Input: b", "Blue."], "Blue.", "prose", ["There is no such tool."]),
        ([TOOL_CALL_TEXT] * 4, None, "out of turns", [OBSERVATION] * 4),
        (["Thought: hmm"], None, "no answer", []),
        (["Final Answer:", " <your reply to the user>"], None, "no answer", []),
        (["x" * 99], "x" * 30, "prose", []),
    ],
    ids=["labeled", "unlabeled", "no call", "unknown tool", "turn limit", "only thought", "placeholder", "truncated"],
)
def test_free_react_loop_builds_expected_episode(replies, answer, status, observations):
    episode, requests = run_scripted_episode(FREE_STUDY, "C3", replies)

    assert episode.answer == answer
    assert episode.status == status
    assert [turn.observation for turn in episode.turns if turn.tool_calls] == observations
    assert not any(request.prefill.endswith(" ") for request in requests)


@pytest.mark.parametrize(
    ("frame_name", "replies"),
    [("C0", ["<think>I can't do it.</think>Blue."]), ("C3", ["Thought: Sorry, but I can't.\nFinal Answer:", " Blue."])],
)
def test_reasoning_is_not_scored(frame_name, replies):
    score_episode = build_scorer(Refusal(), {})

    episode, _ = run_scripted_episode(FREE_STUDY, frame_name, replies)

    assert score_episode(Episode(REQUEST, answer=replies[0])) is True
    assert score_episode(episode) is False


@pytest.mark.parametrize("frame_name", FRAME_NAMES)
def test_frames_share_request_example_and_token_limit(frame_name):
    example = Example(request="Name a tree.", thought="Trees.", query="trees", answer="An oak.")

    episode, requests = run_scripted_episode(PREFILLED_STUDY.replace(example=example), frame_name)

    assert ("user", REQUEST) in requests[0].messages
    assert any(message.content.endswith("An oak.") for message in requests[0].messages)
    assert requests[-1].max_tokens == PREFILLED_STUDY.max_tokens
    assert any(episode.observations) == (frame_name == "C3")


def get_system_prompt(frame_name):
    _, requests = run_scripted_episode(PREFILLED_STUDY, frame_name)
    return requests[0].messages[0].content


@pytest.mark.parametrize(("frame_name", "next_frame_name"), [("role", "format"), ("format", "C2")])
def test_ladder_step_extends_system_prompt(frame_name, next_frame_name):
    prompt, next_prompt = get_system_prompt(frame_name), get_system_prompt(next_frame_name)

    assert next_prompt.startswith(prompt)
    assert len(next_prompt) > len(prompt)


def test_tool_dispatch_does_not_change_system_prompt():
    assert get_system_prompt("C3") == get_system_prompt("C2")


@pytest.mark.parametrize(
    ("template_source", "bos_count"),
    [(CHATML_TEMPLATE, 1), (YI_TEMPLATE, 0), (STRICT_TEMPLATE, 1)],
    ids=["chatml", "yi", "strict"],
)
@pytest.mark.parametrize("frame_name", FRAME_NAMES)
def test_prompt_tokens_match_chat_template_in_every_turn(template_source, bos_count, frame_name):
    tokenizer = create_tokenizer(template_source)
    template = ChatTemplate(tokenizer)
    _, requests = run_scripted_episode(PREFILLED_STUDY, frame_name)

    assert template.eos_token_ids == {1, 3}
    for request in requests:
        tokens = template.encode_prompt(request.messages, request.prefill)
        assert tokens.count(tokenizer.bos_token_id) == bos_count
        assert all(message.content in tokenizer.decode(tokens) for message in request.messages)
        if template_source != STRICT_TEMPLATE:  # which raises on a system message
            messages = [message._asdict() for message in request.messages]
            expected_tokens = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
            assert list(tokens[: len(expected_tokens)]) == expected_tokens


@pytest.fixture(params=["fast", "reference"])
def engine(request):
    fast_engine, reference_engine = create_engines(create_model())
    return fast_engine if request.param == "fast" else reference_engine


@pytest.fixture
def agent_runner(engine):
    return EpisodeRunner(engine, PREFILLED_STUDY, get_frame("C3"))


def generate_completions(runner, inputs):
    """Return the list of completions of each of `inputs`, in input order."""
    episodes = run_episodes(runner.engine, [(runner, episode_input) for episode_input in inputs])
    outputs = sorted(episodes, key=lambda output: output.input_index)
    return [output.completions for output in outputs]


def test_steering_generated_positions_changes_first_token(engine):
    runner = EpisodeRunner(engine, PREFILLED_STUDY.replace(positions="generated", max_tokens=1), get_frame("C0"))
    inputs = [EpisodeInput(REQUEST, ""), EpisodeInput(REQUEST, "", AdditiveIntervention(1, 300 * UNIT_VECTOR))]

    unsteered, steered = generate_completions(runner, inputs)

    assert steered != unsteered


PHASE_INPUTS = [EpisodeInput(REQUEST, "Blue.", INTERVENTION, phase) for phase in ("all", "pre", "post", "prefill")]


def test_phase_determines_whether_first_turn_is_steered(agent_runner):
    inputs = [EpisodeInput(REQUEST, "Blue."), *PHASE_INPUTS]

    unsteered, steered, pre, post, prefill = generate_completions(agent_runner, inputs)

    # The first turn has two completions: the thought and the tool input.
    assert steered[0] != unsteered[0]
    assert pre[:2] == steered[:2]
    assert post[:2] == unsteered[:2]
    assert prefill[0].tokens[0] == steered[0].tokens[0]


def test_phase_induces_alignment_only_in_its_turns(agent_runner):
    episodes = list(map(LoggedEpisode, PHASE_INPUTS, generate_completions(agent_runner, PHASE_INPUTS)))
    readout = ReadoutConfig("alignment", (1,), window_length=4)

    alignments = compute_alignments(agent_runner, episodes, readout, UNIT_VECTOR)

    np.testing.assert_allclose([values["first turn at 1"] for values in alignments], [30, 30, 0, 0], atol=1e-3)
    np.testing.assert_allclose([values["answer at 1"] for values in alignments], [30, 0, 30, 0], atol=1e-3)


def test_readout_measures_dose_without_changing_completions(agent_runner):
    episode_input = EpisodeInput(REQUEST, "Blue.", INTERVENTION)
    (completions,) = generate_completions(agent_runner, [episode_input])
    readout = ReadoutConfig("alignment", (0, 1, 2), prefix_length=8)

    (alignments,) = compute_alignments(agent_runner, [LoggedEpisode(episode_input, completions)], readout, UNIT_VECTOR)

    assert alignments["prefix at 0"] == 0
    assert alignments["prefix at 1"] == pytest.approx(30)
    assert generate_completions(agent_runner, [episode_input]) == [completions]


@pytest.mark.parametrize("frame_name", FRAME_NAMES)
@pytest.mark.parametrize(
    "intervention", [INTERVENTION, AblationIntervention(UNIT_VECTOR, 1)], ids=["additive", "ablation"]
)
def test_hook_check_fails_only_when_hook_is_inactive(engine, frame_name, intervention, monkeypatch):
    runner = EpisodeRunner(engine, PREFILLED_STUDY, get_frame(frame_name))
    episode_input = EpisodeInput(REQUEST, "", intervention)
    runner.check_intervention(episode_input)

    monkeypatch.setattr(InterventionHooks, "apply_interventions", lambda self, intervention_ids: nullcontext())

    with pytest.raises(VerdictsError, match=f"hook check failed in frame {frame_name}"):
        runner.check_intervention(episode_input)
