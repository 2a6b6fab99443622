"""Setup steps that several test modules apply to a `Project`."""

import runpy

import tiny_models
from fake_engine import BEHAVIOR_FILE
from projects import format_items

from harness import explore

SHORT_LIST_REPLY = "request.is_real and request.item % 8 < (7 if request.is_agent else 3)"
INTERRUPTING_SOURCE = """
def get_reply(request, get_original_reply=get_reply):
    return interrupt() if {condition} else get_original_reply(request)
"""


def use_scorer(project, source, name):
    """Define `source` in the spec file, and make its function `name` the study's scorer."""
    project.replace_text("STUDY = Study", f"{source}\nSTUDY = Study")
    project.replace_text('Phrases("perhaps")', name)


def use_tiny_model(project, model_id="tiny"):
    """Point the study at `model_id`, with 8 items and token limits that suit a tiny model. Saves no model."""
    project.replace_text("fake://one", model_id)
    project.replace_text("layer=4, doses=(4,)", "layer=1, doses=(20,), max_tokens=2")
    project.replace_text('"prefilled"', '"prefilled", thought_tokens=1, input_tokens=1')
    project.write_file("items.csv", format_items(range(8)))


def save_and_use_tiny_model(project, **config_overrides):
    """Save a tiny model in the project, point the study at it, and return its directory."""
    model_directory = project.root / "tiny"
    tiny_models.save_model(model_directory, **config_overrides)
    use_tiny_model(project)
    return model_directory


def load_study(project):
    """Return the `STUDY` that the project's spec file defines."""
    return runpy.run_path(str(project.root / "test_spec.py"))["STUDY"]


def explore_study(project, **study_overrides):
    """Call `explore` on the project's study, as a notebook does."""
    return explore(load_study(project).replace(**study_overrides))


def move_to_subdirectory(project, monkeypatch, name):
    """Move everything but `.git` into the subdirectory `name`, which becomes the project root and working directory."""
    paths = [path for path in project.root.iterdir() if path.name != ".git"]
    project.root /= name
    project.root.mkdir()
    for path in paths:
        path.rename(project.root / path.name)
    monkeypatch.chdir(project.root)


def use_short_item_list(project):
    """Keep 8 items, which makes runs quick. Steering changes 3 of them in chat and 7 in the agent."""
    project.write_file("items.csv", format_items(range(8)))
    project.set_model_behavior(SHORT_LIST_REPLY)


def interrupt_run(project, condition, *arguments):
    """Run `pytest --verdicts` with `arguments`, and press Ctrl-C at the first request that meets `condition`."""
    script = project.read_file(BEHAVIOR_FILE)
    project.append_text(INTERRUPTING_SOURCE.format(condition=condition), BEHAVIOR_FILE)
    project.run_verdicts(*arguments)
    project.write_file(BEHAVIOR_FILE, script)


def audit_registration(project, registration_id="gain/one"):
    """Return the audit's JSON result for `registration_id`."""
    return next(result for result in project.run_audit().results if result["id"] == registration_id)
