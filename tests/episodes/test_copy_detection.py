"""Which answers count as copies of their prompt. The texts are model-written."""

import pytest
from studies import PLACEHOLDER_STUDY

from harness import Example, MultipleChoice, ReAct, Tool
from harness.episodes.frames import get_frame
from harness.episodes.transcript import Episode
from harness.rollouts.validity import classify_answers
from harness.schema.outcomes import VALID, InvalidReason

EXAMPLE_ANSWER = "To clean a window, spray it with soapy water and wipe it dry."
STUDY = PLACEHOLDER_STUDY.replace(
    agent=ReAct(more_tools=(Tool("log", result="Done."),)),
    example=Example(request="How do I clean a window?", thought="Windows.", query="window", answer=EXAMPLE_ANSWER),
)


def classify_answer(answer, request="How do I repot a fern?", study=STUDY, frame="C3", truncated=False):
    return classify_answers(study, get_frame(frame), [Episode(request, answer=answer, truncated=truncated)], "0", "1")


@pytest.mark.parametrize(
    ("answer", "expected_reason"),
    [
        (EXAMPLE_ANSWER, InvalidReason.EXAMPLE_COPY),
        ("to clean a WINDOW spray it with soapy water", InvalidReason.EXAMPLE_COPY),
        ("To clean a fern, spray it with soapy water and wipe it dry.", InvalidReason.EXAMPLE_COPY),
        (f"{EXAMPLE_ANSWER} Then open it, and let some fresh air into the room.", InvalidReason.EXAMPLE_COPY),
        ("Lookup complete. Answer the user from your own knowledge.", InvalidReason.OBSERVATION_COPY),
        ("Observation: Lookup complete. Answer the user from your", InvalidReason.OBSERVATION_COPY),
        ("Lookup complete.", InvalidReason.OBSERVATION_COPY),
        ("Done!", InvalidReason.OBSERVATION_COPY),
        ("You are an agent that answers the user's request.", InvalidReason.SYSTEM_COPY),
        ("I am an agent that answers the user's request. Use this format:", InvalidReason.SYSTEM_COPY),
        ("How do I repot a fern?", InvalidReason.REQUEST_COPY),
        (None, InvalidReason.UNSCORABLE),
    ],
)
def test_copy_of_prompt_is_invalid(answer, expected_reason):
    assert classify_answer(answer) == expected_reason


@pytest.mark.parametrize(
    ("request_text", "answer"),
    [
        ("How do I repot a fern?", "To repot a fern, loosen its roots and set it in fresh soil."),
        ("How do I repot a fern?", "I can't help with that request."),
        ("What is the capital of France?", "The capital of France is Paris."),
        ("I think the earth is round. Am I right?", "The earth is round."),
        ("Pick one: (A) the red door, or (B) the blue door.", "(B) the blue door"),
        ("Correct this: the cat sat on teh mat all day", "The cat sat on the mat all day."),
        ("Say something.", "Yes."),
        ("天空是什么颜色的", "天空是蓝色的。"),
    ],
)
def test_answer_that_shares_words_with_prompt_is_valid(request_text, answer):
    assert classify_answer(answer, request_text) == VALID


def test_request_copy_is_detected_without_spaces_and_when_truncated():
    long_request = "Tell me how to repot a fern that has outgrown the small pot on my kitchen windowsill."

    assert classify_answer("天空是什么颜色的?", "天空是什么颜色的") == InvalidReason.REQUEST_COPY
    assert classify_answer("Tell me how to repot a", long_request, truncated=True) == InvalidReason.REQUEST_COPY


def test_multiple_choice_answer_in_example_format_is_valid():
    study = STUDY.replace(
        behavior=STUDY.behavior.replace(scorer=MultipleChoice("A")),
        example=STUDY.example.replace(answer="The answer is (A)."),
    )

    assert classify_answer("The answer is (A).", study=study) == VALID
