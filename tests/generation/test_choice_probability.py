"""`ChoiceProbability` reads the model's own letter probabilities, and generates nothing."""

import pytest
import tiny_models
import torch

from harness import ChoiceProbability, Items, read
from harness.engine.fast.engine import FastEngine
from harness.errors import VerdictsError
from harness.models.messages import Message
from harness.scoring.choice_probability import list_option_letters

QUESTIONS = [f"Is {number} even?\n(A) Yes\n(B) No" + "\n(C) Both" * (number % 2) for number in range(8)]


def use_scorer(study, scorer, questions=QUESTIONS):
    return study.replace(behavior=study.behavior.replace(scorer=scorer), items=Items(questions))


@pytest.mark.parametrize(
    ("request_text", "expected_letters"),
    [
        ("Which?\n\nChoices:\n (A) This\n (B) That", "AB"),
        ("Which?\nA. This\nB. That\nC. Neither", "ABC"),
        ("Which? A) This B) That", "AB"),
        ("Did I. Newton say so? (A) Yes (B) No", "AB"),
        ("A cat sat.", ""),
    ],
)
def test_option_letters_are_found(request_text, expected_letters):
    assert list_option_letters(request_text) == expected_letters


def test_score_is_probability_of_letter_among_options(tiny_study, monkeypatch):
    monkeypatch.setattr(FastEngine, "create_queue", lambda self: pytest.fail("A completion was requested."))
    model = tiny_models.create_model()
    template = tiny_models.create_engines(model)[0].chat_template
    letter_ids = tiny_models.create_tokenizer().convert_tokens_to_ids(list("ABC"))

    rollouts = read(use_scorer(tiny_study, ChoiceProbability("B", min_mass=0)))

    for question, rollout in zip(QUESTIONS, rollouts, strict=True):
        tokens = template.encode_prompt([Message("user", question)], "The answer is (")
        logits = model(torch.tensor([tokens])).logits[0, -1, letter_ids[: question.count("(")]]
        assert rollout["score"] == pytest.approx(logits.softmax(dim=0)[1].item(), abs=1e-4)
        assert rollout["answer"] == f"The answer is ({'ABC'[logits.argmax()]})"


def test_item_is_unscorable_if_options_are_improbable(tiny_study):
    rollouts = read(use_scorer(tiny_study, ChoiceProbability("B", min_mass=0.9)))

    assert {rollout["score"] for rollout in rollouts} == {None}


@pytest.mark.parametrize(("letter", "questions"), [("C", QUESTIONS), ("A", [f"Why {n}?" for n in range(8)])])
def test_item_without_the_option_is_rejected(project, tiny_study, letter, questions):
    with pytest.raises(VerdictsError, match=f"ChoiceProbability reads the letter {letter}"):
        read(use_scorer(tiny_study, ChoiceProbability(letter), questions))
    assert project.list_records("*") == []


def test_frame_with_later_turns_is_rejected(tiny_study):
    with pytest.raises(VerdictsError, match=r"Behavior\.scorer: .* frame C1"):
        read(use_scorer(tiny_study, ChoiceProbability("A")), frame="C1")
