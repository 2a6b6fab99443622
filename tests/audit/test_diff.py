"""Edits to a scorer's patterns are listed, or counted if they are too long to read."""

import pytest
from projects import format_spec

from harness import Refusal


@pytest.mark.parametrize(
    ("scorer_source", "expected_change"),
    [
        ("Refusal(patterns=(*Refusal().patterns, 'nope'))", 'removed [], added ["nope"]'),
        ("Refusal(patterns=('nope',))", f"of {len(Refusal().patterns)} patterns removed, 1 added"),
    ],
)
def test_amendment_describes_pattern_changes(project, scorer_source, expected_change):
    def write_spec(scorer):
        project.write_spec(format_spec(study=f"STUDY.replace(behavior=STUDY.behavior.replace(scorer={scorer}))"))

    write_spec("Refusal()")
    project.seal_and_commit()
    write_spec(scorer_source)

    output = project.run_cli("seal", "--amend", "Other patterns.").output

    assert expected_change in output
    assert len(output) < 500
