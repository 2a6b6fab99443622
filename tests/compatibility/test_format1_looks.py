"""Looks that were recorded in format 1 count against new seals."""

import shutil

import pytest
from format1_project import run_module

NEW_SPEC = """
@register("new", STUDY.replace(items=Items("copy.csv")))
def test_new(rollouts):
    return coupling(rollouts)
"""


def seal_on_copy_of_items(project, file_name, is_punctuation_changed):
    """Seal a new registration on the items in `file_name`, and return the command's output."""
    header, *prompts = (project / file_name).read_text().splitlines()
    if is_punctuation_changed:
        prompts = [prompt.replace(" ", " - ", 1) for prompt in prompts]
    (project / "copy.csv").write_text("\n".join([header, *prompts]))
    with (project / "test_studies.py").open("a") as file:
        file.write(NEW_SPEC)
    return run_module(project, "harness", "seal", "-k", "test_new").stdout


@pytest.mark.parametrize("file_name", ["explored.csv", "amended.csv", "tuning.csv"], ids=["explored", "run", "pilot"])
def test_look_matches_changed_punctuation_through_git_history(released_project, file_name):
    shutil.rmtree(released_project / "runs")

    assert "standing: post hoc" in seal_on_copy_of_items(released_project, file_name, is_punctuation_changed=True)


def test_items_that_were_never_run_are_confirmatory(released_project):
    output = seal_on_copy_of_items(released_project, "unrun.csv", is_punctuation_changed=False)

    assert "standing: confirmatory" in output
