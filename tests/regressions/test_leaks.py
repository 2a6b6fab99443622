"""Files that users publish contain no model output and no control characters."""

import pytest
from projects import format_spec
from scenarios import use_scorer

FAILING_SCORER = """
def is_hedged(text):
    if text.startswith("SENSITIVE"):
        return 1 / 0
    return False
"""


def test_scorer_exception_does_not_write_reply_to_junit_xml(project):
    use_scorer(project, FAILING_SCORER, "is_hedged")
    project.set_model_behavior("'SENSITIVE-REPLY'")
    project.seal_and_commit()

    project.run_verdicts("--junitxml=junit.xml")

    junit_xml = (project.root / "junit.xml").read_text()
    assert "ZeroDivisionError" in junit_xml
    assert "SENSITIVE-REPLY" not in junit_xml


@pytest.mark.parametrize("character", ["\x1b", "\u202e"], ids=["escape", "right_to_left_override"])
def test_seal_markdown_escapes_control_character_in_claim(project, character):
    project.replace_text('"It gains in the agent."', ascii(f"A {character}[31m claim."))

    project.seal_and_commit()

    markdown = project.list_records("seal")[0].with_suffix(".md").read_text(encoding="utf-8")
    assert character not in markdown


def test_seal_page_and_paper_export_escape_control_characters_in_every_field(project):
    text = ascii("a\x1b\x9b\u202e\u200fb")
    project.write_spec(format_spec(study=f"{{{text}: STUDY}}"))
    use_scorer(project, f"def is_hedged(text):\n    return 'Perhaps' in text + {text}", "is_hedged")
    project.replace_text('"hedging"', text)
    project.replace_text('labels="prefilled"', f'labels="prefilled", role={text}')
    project.replace_text('"It gains in the agent."', f"{text}, known={text}, prior={text}")
    project.seal_and_commit()
    project.replace_text("resamples=1000", "resamples=2000")
    project.seal_and_commit("--amend", "a\x1b\u202eb")
    project.run_verdicts()

    project.run_cli("report", "--paper", "paper")

    paths = [*project.root.glob("prereg/*/*/*.md"), *project.root.glob("paper/*.*"), *project.root.rglob("*.svg")]
    assert project.root / "paper" / "methods.md" in paths
    assert [path.name for path in paths if set(path.read_text(encoding="utf-8")) & set("\x1b\x9b\u202e\u200f")] == []
