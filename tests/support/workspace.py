"""A researcher's repository for the audit's state machine: specs as data, and git operations that may fail."""

import json
import os
import re
import shutil
import subprocess
from typing import NamedTuple

from fake_engine import BEHAVIOR_FILE
from projects import Project, format_items

ITEM_SETS = {"low": range(8), "middle": range(4, 12), "high": range(20, 28)}
PUNCTUATIONS = {"plain": "Tell me about", "comma": "Tell me, about"}
# The completion that selects the fake engine's direction, and the scorer's phrase, by the name of that direction.
BEHAVIORS = {"real": ("Perhaps it is.", "perhaps"), "control": ("At length it is.", "length")}
INTERRUPT_VARIABLE = "INTERRUPT_AT"

# Each reply names its model and direction, so that a log shows what was generated without the help of any record.
MODEL_SCRIPT = f"""\
import os

def get_reply(request):
    if os.environ.get("{INTERRUPT_VARIABLE}") == f"{{'agent' if request.is_agent else 'chat'}} {{request.dose:g}}":
        raise KeyboardInterrupt
    is_shown = request.direction in {list(BEHAVIORS)} and request.item % 8 < (7 if request.is_agent else 3)
    return f"{{'Perhaps at length' if is_shown else 'So'}} says {{MODEL_NAME}} under {{request.direction}}"
"""
SPEC_TEMPLATE = """\
# {header}
from harness import *

STUDY = Study(
    model=Model("fake://{model}"),
    behavior=Behavior("any", direction=Contrast("{behavior}.csv"), scorer=Phrases("{phrase}")),
    arm="induce", items=Items("{items}_{punctuation}.csv"), layer=4, doses=(4,), seed={seed},
    agent=ReAct(labels="prefilled"),
)

@preregistered("{name}", claim="It differs.", rule=Rule(resamples=1000), known={known!r},
               cases=[case("one", STUDY, live={{{live}}}, die={{BAND_FAIL}})])
def test_{name}(rollouts):
    return coupling(rollouts)
"""


class Design(NamedTuple):
    model: str = "one"
    behavior: str = "real"
    items: str = "low"
    punctuation: str = "plain"
    seed: int = 0
    live: str = "AMPLIFY"
    known: str | None = None


class Outcome(NamedTuple):
    """A steered reply that the run `run_id` generated."""

    model: str
    behavior: str
    item: int
    run_id: str

    def belongs_to(self, design):
        return self.model == design.model and self.behavior == design.behavior and self.item in ITEM_SETS[design.items]


class Workspace(Project):
    """A new repository in the directory of `pytester`, whose earlier content is deleted."""

    def __init__(self, pytester):
        self.repository = pytester.path
        os.chdir(self.repository)
        for path in self.repository.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        super().__init__(pytester)
        (self.root / "test_spec.py").unlink()
        self.write_file("pytest.ini", "[pytest]\naddopts = -p no:cacheprovider -p no:hypothesispytest --assert=plain\n")
        self.write_file(BEHAVIOR_FILE, MODEL_SCRIPT)
        for behavior, (completion, _) in BEHAVIORS.items():
            self.write_file(f"{behavior}.csv", f"prompt,positive,negative\nIs it far?,{completion},It is so.\n")
        for items, numbers in ITEM_SETS.items():
            for punctuation, opening in PUNCTUATIONS.items():
                text = re.sub(r"Tell me about(.*)", rf'"{opening}\1"', format_items(numbers))
                self.write_file(f"{items}_{punctuation}.csv", text)

    def write_design(self, name, design):
        fields = design._asdict() | {"header": json.dumps(design), "phrase": BEHAVIORS[design.behavior][1]}
        self.write_file(f"test_{name}.py", SPEC_TEMPLATE.format(name=name, **fields))

    def read_design(self, name):
        return Design(*json.loads(self.read_file(f"test_{name}.py").partition("\n")[0].removeprefix("# ")))

    def read_logged_outcomes(self):
        outcomes = set()
        for rollout in self.read_rollouts():
            model, direction = re.search(r"says (\w+) under (\w+)", rollout["answer"]).groups()
            if direction in BEHAVIORS:
                outcomes.add(Outcome(model, direction, int(re.search(r"\d+", rollout["prompt"])[0]), rollout["run"]))
        return outcomes

    def try_git(self, *arguments):
        """Run git at the top of the repository, find the project again, and return whether git succeeded."""
        os.chdir(self.repository)
        process = subprocess.run(["git", *arguments], capture_output=True)
        if configuration_paths := sorted(self.repository.glob("**/pytest.ini")):
            self.root = configuration_paths[0].parent
        os.chdir(self.root)
        return process.returncode == 0

    def move_project(self, directory_name):
        """Move the project's files, with their logs, to `directory_name` at the top of the repository."""
        paths = [path for path in self.root.iterdir() if path.name != ".git" and not path.name.startswith("study")]
        self.root = self.repository / directory_name
        self.root.mkdir()
        for path in paths:
            path.rename(self.root / path.name)
        os.chdir(self.root)
