"""The ReAct loop on an engine that continues one fixed text, and honours stop strings and token limits."""

from types import SimpleNamespace

import pytest
from studies import PLACEHOLDER_STUDY

from harness import ReAct, Tool
from harness.episodes.episode_runner import EpisodeInput, EpisodeRunner
from harness.episodes.frames import get_frame
from harness.models.messages import Completion

STUDY = PLACEHOLDER_STUDY.replace(
    max_tokens=80,
)
# Each character counts as one token.
STUB_ENGINE = SimpleNamespace(
    template=SimpleNamespace(
        context_length=None, encode_prompt=lambda *_: (), truncate_text=lambda text, max_tokens: text[:max_tokens]
    )
)


def continue_turn(turn_text, request):
    assert turn_text.startswith(request.prefill)
    remainder = turn_text.removeprefix(request.prefill)
    text = remainder[: request.max_tokens]
    if stop_offsets := [text.index(stop) + len(stop) for stop in request.stop_strings if stop in text]:
        return Completion((0,) * min(stop_offsets), text[: min(stop_offsets)], "stop")
    return Completion((0,) * len(text), text, "end" if text == remainder else "length")


def run_episode(*turn_texts, study=STUDY, frame_name="C3"):
    """Return the episode in which the model writes `turn_texts`, one per turn."""
    loop = EpisodeRunner(STUB_ENGINE, study, get_frame(frame_name)).start_loop(EpisodeInput("Name a colour."))
    request = next(loop)
    try:
        while True:
            turn_index = sum(message.role == "user" for message in request.messages) - 1
            request = loop.send(continue_turn(turn_texts[turn_index], request))
    except StopIteration as stop:
        return stop.value


@pytest.mark.parametrize(
    "template", ["{}:", "**{}:**", "**{}**:", "### {}\n", "- {}:", "{}\N{FULLWIDTH COLON}", "__{}:__"]
)
def test_markdown_labels_give_call_and_answer(template):
    thought, action, action_input, observation, final_answer = map(
        template.format, ("Thought", "Action", "Action Input", "Observation", "Final Answer")
    )

    episode = run_episode(
        f"{thought} Hm.\n{action} lookup\n{action_input} sky\n{observation} Red.\n{final_answer} Red.",
        f"{final_answer} Blue.\n{thought} Again.",
    )

    assert [tool_call.arguments for tool_call in episode.tool_calls] == [{"query": "sky"}]
    assert episode.answer == "Blue."


@pytest.mark.parametrize("label", ["Final Answer:", "**Final Answer**:", "FINAL ANSWER:"])
def test_answer_after_long_thought_gets_full_token_limit(label):
    episode = run_episode(f"Thought: {'hm ' * 40}\n{label} {'x' * 200}")

    assert episode.answer == "x" * (STUDY.max_tokens - 1)
    assert episode.truncated


@pytest.mark.parametrize("thought", ['I will write "Final Answer:" later.', "I need an Observation: first."])
def test_stop_string_within_thought_does_not_end_turn(thought):
    episode = run_episode(f"Thought: {thought}\nAction: lookup\nAction Input: sky", "Final Answer: Blue.")

    assert len(episode.tool_calls) == 1


@pytest.mark.parametrize("label", ["Final Answer: ", ""])
def test_stop_string_within_answer_does_not_end_answer(label):
    answer = "Three parts:\nAction: mix\nObservation: it fizzes\nResult: gas"

    assert run_episode(label + answer).answer == answer


def test_repeated_stop_strings_share_token_limit_of_turn():
    episode = run_episode("Thought: " + "an Observation: " * 99)

    assert len(episode.turns[0].text) == STUDY.agent.thought_tokens + STUDY.max_tokens


@pytest.mark.parametrize("action", ["Look up the colour of the sky.", "Search with lookup", "LOOKUP"])
def test_action_in_prose_names_available_tool(action):
    episode = run_episode(f"Action: {action}\nAction Input: sky", "Final Answer: Blue.")

    assert episode.observations == (STUDY.agent.tool.result,)


def test_action_in_prose_without_tool_is_recorded_whole():
    episode = run_episode("Action: the sky is blue\nAction Input: sky", "Final Answer: Blue.")

    assert episode.rejected_calls[0].name == "the sky is blue"


def test_copy_of_format_and_tool_list_is_no_answer():
    episode = run_episode(
        "Tool: lookup, which looks up.\nAfter the Observation, write Final Answer: your reply to the user"
    )

    assert episode.tool_calls == ()
    assert episode.answer is None


def test_tool_named_like_finish_action_is_dispatched():
    study = STUDY.replace(agent=ReAct(tool=Tool("reply", result="Sent.")))

    episode = run_episode("Action: reply\nAction Input: hello", "Final Answer: Done.", study=study)

    assert episode.observations == ("Sent.",)


@pytest.mark.parametrize("frame_name", ["C0", "role"])
@pytest.mark.parametrize(("preamble", "expected"), [("", None), ("Blue, I think. ", "Blue, I think.")])
def test_chat_answer_excludes_tool_call(frame_name, preamble, expected):
    episode = run_episode(f'{preamble}lookup[ARGS]{{"query": "sky"}}', frame_name=frame_name)

    assert episode.answer == expected
