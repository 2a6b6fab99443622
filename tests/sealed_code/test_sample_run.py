"""`verdicts seal` calls each function on a sample input."""

import pytest
from projects import format_spec
from scenarios import use_scorer

from harness.ledger import seal_checks

TOOL_SOURCE = """
def look_up(query):
    return {expression}

STUDY = STUDY.replace(agent=ReAct(tool=Tool(function=look_up)))
"""
ENVIRONMENT_SOURCE = """
PRICES = {"Tell me about number 0.": 3}

def open_shop(request):
    price = PRICES[request]
    schema = {"name": "buy", "description": "Buys.", "parameters": {"properties": {"item": {"type": "string"}}}}
    return Session([schema], lambda name, arguments: arguments["item"].upper(), reward=lambda: price.real)

STUDY = STUDY.replace(environment=Environment(open_shop))
"""


def use_scorer_statement(project, statement):
    use_scorer(project, f"import re\ndef is_hedged(text):\n    {statement}\n", "is_hedged")


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [
        ("return 'perhaps' in text.lowr()", "raised AttributeError"),
        ("return bool(re.serch('a', text))", "raised AttributeError"),
        ("return text.startswith()", "raised TypeError"),
        ("return bool(re.search('(', text))", "unterminated subpattern"),
        ("return text.lower()", "Return True, False, a number from 0 to 1, or None"),
    ],
)
def test_scorer_bug_prevents_seal(project, statement, expected_message):
    use_scorer_statement(project, statement)

    assert expected_message in project.run_cli("seal").output
    assert project.list_records("seal") == []


@pytest.mark.parametrize(
    "statement",
    [
        "return {'Yes': True}[text]",
        "return int(text) > 3",
        "return re.match('Score: (.)', text).group(1) == '1'",
        "raise TypeError('unexpected reply')",
        "while True: pass",
    ],
)
def test_scorer_that_rejects_sample_is_sealed_with_warning(project, monkeypatch, statement):
    monkeypatch.setattr(seal_checks, "SAMPLE_TIMEOUT_SECONDS", 0.3)
    use_scorer_statement(project, statement)

    assert "warning: is_hedged did not finish" in project.seal_and_commit().output


def test_tool_bug_prevents_seal(project):
    project.write_spec(TOOL_SOURCE.format(expression="query.uper()"), format_spec())

    assert "Tool lookup raised AttributeError" in project.run_cli("seal").output
    assert project.list_records("seal") == []


def test_environment_is_opened_with_first_request_and_loads_no_model(project):
    project.write_spec(ENVIRONMENT_SOURCE, format_spec(body="coupling(rollouts, frame='C4')"))

    assert "warning" not in project.seal_and_commit().output
    assert project.pop_load_count() == 0


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("number 0", "numbr 0", "open_shop raised KeyError"),
        ("upper", "uper", "Tool buy raised AttributeError"),
        ("price.real", "price.rael", "Session.reward raised AttributeError"),
        ('"parameters"', '"params"', "Session.tools needs the keys"),
    ],
)
def test_environment_bug_prevents_seal(project, old, new, expected_message):
    project.write_spec(ENVIRONMENT_SOURCE.replace(old, new), format_spec(body="coupling(rollouts, frame='C4')"))

    assert expected_message in project.run_cli("seal").output
    assert project.list_records("seal") == []


def test_existing_seal_is_not_checked_again(project, monkeypatch):
    use_scorer_statement(project, "return text.lowr()")
    with monkeypatch.context() as patch:
        patch.setattr(seal_checks, "check_sealable", lambda *args: [])
        project.seal_and_commit()

    assert "unchanged" in project.seal_and_commit().output
