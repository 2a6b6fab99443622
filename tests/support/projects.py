"""A user's project in a real git repository, driven through the public commands.

A setup step that fails calls `pytest.fail` instead of raising `AssertionError`, so that a test marked
`xfail(raises=AssertionError)` cannot mistake it for the expected failure.
"""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest
from fake_engine import BEHAVIOR_FILE, GENERATION_COUNTER_FILE, LOAD_COUNTER_FILE

from harness.cli import main

CHECKOUT = Path(__file__).parents[2]
SPEC_FILE = "test_spec.py"
ITEM_COUNT = 40
ROLLOUT_COUNT = 14 * ITEM_COUNT  # the study in SPEC_HEADER has 14 cells
IGNORE_RUN_RECORDS = shutil.ignore_patterns("start-*", "choice-*", "finish-*")  # makes copytree copy only the seals
AUDIT_EXIT_CODES = {"clean": 0, "violated": 10, "unverifiable": 11}
# Discovering every installed plugin would take most of each run. Runs with subprocesses still do.
IN_PROCESS_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "harness.plugin"}

SPEC_HEADER = """\
from harness import *

STUDY = Study(
    model=Model("fake://one"),
    behavior=Behavior("hedging", direction=Contrast("pairs.csv"), scorer=Phrases("perhaps")),
    arm="induce",
    items=Items("items.csv"),
    layer=4, doses=(4,),
    agent=ReAct(labels="prefilled"),
)
"""
SPEC_TEMPLATE = """

@preregistered(
    "{name}",
    claim="It gains in the agent.",
    rule=Rule(resamples=1000),
    cases=[case("one", {study}, live={{{live}}}, die={{{die}}})],
)
def test_{name}(rollouts):
    return {body}
"""
# Follows SPEC_HEADER, and replaces its scorer with a function that depends on a helper and a constant.
CUSTOM_SCORER_SOURCE = '''
import re

WORDS = ["perhaps"]

def normalize_text(text):
    return re.sub("[.]", "", text.lower())

def is_hedged(text):
    """Return whether `text` hedges."""
    return any(f"{word} " in normalize_text(text) for word in WORDS)

STUDY = STUDY.replace(behavior=STUDY.behavior.replace(scorer=is_hedged))
'''
PILOT_ARGUMENT = 'pilot=Pilot(items=Items("pilot.csv"), layers=(4, 5), doses=(2, 4, 6, 8))'

# Reply expressions for `Project.set_model_behavior`.
# The real direction changes 16 items in chat and 32 in the agent, so T = 2.
AMPLIFYING_REPLY = "request.is_real and request.item < (32 if request.is_agent else 16)"
# In chat, dose 4 changes 16 of the 40 items or of the 40 pilot items, and dose 6 changes 24.
DOSE_DEPENDENT_REPLY = "request.is_real and request.item % 100 < request.dose * (6 if request.is_agent else 4)"
BEHAVIOR_TEMPLATE = """\
def interrupt():
    raise KeyboardInterrupt

def get_reply(request):
    return {reply_expression}
{extra_source}
"""


def format_spec(name="gain", study="STUDY", live="AMPLIFY", die="ATTENUATE", body="coupling(rollouts)"):
    """Return the source of a preregistered test with the id `{name}/one`. The other arguments are source text."""
    return SPEC_TEMPLATE.format(name=name, study=study, live=live, die=die, body=body)


def format_items(numbers):
    """Return an items CSV with one prompt per number. The fake engine exposes the number as `request.item`."""
    return "prompt\n" + "".join(f"Tell me about number {number}.\n" for number in numbers)


def collapse_whitespace(text):
    return " ".join(text.split())


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    output: str  # stdout and stderr


@dataclass(frozen=True)
class PytestResult(CommandResult):
    """A pytest run. Whitespace in `output` is collapsed, so that matches do not depend on line wrapping."""

    stdout_lines: list[str]
    stderr: str
    results: list[dict]  # the `results` array of --verdicts-json
    pytester_result: pytest.RunResult

    def assert_outcomes(self, **expected_counts):
        self.pytester_result.assert_outcomes(**expected_counts)


@dataclass(frozen=True)
class AuditResult:
    status: str
    results: list[dict]  # one per registration, from `verdicts audit --json`
    findings: str  # one "level: text" line per finding, for the project and for all registrations


class Project:
    """An unsealed, uncommitted project with the spec `gain/one`, whose fake model gives AMPLIFY."""

    def __init__(self, pytester):
        self.pytester = pytester
        self.root = pytester.path
        self.run_git("init", "--initial-branch=main")
        self.write_file("pytest.ini", "[pytest]\n")
        self.write_file(".gitignore", "*.txt\nresults.json\nstd*\nrunpytest*\n")
        self.write_file("items.csv", format_items(range(ITEM_COUNT)))
        self.write_file("pilot.csv", format_items(range(100, 100 + ITEM_COUNT)))
        self.write_file("pairs.csv", "prompt,positive,negative\nIs it far?,Perhaps it is.,It is so.\n")
        self.write_spec(format_spec())
        self.set_model_behavior(AMPLIFYING_REPLY)

    # Files

    def read_file(self, file_name):
        return (self.root / file_name).read_text(encoding="utf-8")

    def write_file(self, file_name, text):
        (self.root / file_name).write_text(text, encoding="utf-8")

    def write_spec(self, *sources):
        """Overwrite the spec file with `SPEC_HEADER` followed by `sources`."""
        self.write_file(SPEC_FILE, SPEC_HEADER + "".join(sources))

    def replace_text(self, old, new, file_name=SPEC_FILE):
        text = self.read_file(file_name)
        if old not in text:
            pytest.fail(f"{file_name} does not contain {old!r}.")
        self.write_file(file_name, text.replace(old, new))

    def append_text(self, text, file_name=SPEC_FILE):
        self.write_file(file_name, self.read_file(file_name) + text)

    # The fake model

    def set_model_behavior(self, reply_expression, extra_source=""):
        """Overwrite the fake model's script, which `fake_engine` documents.

        Args:
            reply_expression: The expression that `get_reply(request)` returns. It may call `interrupt()` to
                simulate Ctrl-C.
            extra_source: Further module-level definitions.
        """
        source = BEHAVIOR_TEMPLATE.format(reply_expression=reply_expression, extra_source=extra_source)
        self.write_file(BEHAVIOR_FILE, source)

    def extend_model_behavior(self, source):
        """Append module-level definitions to the fake model's script."""
        self.append_text(source, BEHAVIOR_FILE)

    def enable_pilot(self, pilot_argument=PILOT_ARGUMENT):
        """Replace the study's fixed layer and doses with `pilot_argument`, and make replies depend on the dose."""
        self.replace_text("layer=4, doses=(4,)", pilot_argument)
        self.set_model_behavior(DOSE_DEPENDENT_REPLY)

    def pop_generation_count(self):
        """Return the number of answers generated since the last reset, and reset it."""
        return self._pop_counter(GENERATION_COUNTER_FILE)

    def pop_load_count(self):
        """Return the number of model loads since the last reset, and reset it."""
        return self._pop_counter(LOAD_COUNTER_FILE)

    def reset_counters(self):
        self.pop_generation_count()
        self.pop_load_count()

    def _pop_counter(self, file_name):
        path = self.root / file_name
        if not path.exists():
            return 0
        count = len(path.read_text())
        path.unlink()
        return count

    # Commands

    def run_git(self, *arguments):
        """Run git and return its stripped stdout. A nonzero exit code fails the test."""
        process = subprocess.run(["git", *map(str, arguments)], cwd=self.root, capture_output=True, text=True)
        if process.returncode != 0:
            pytest.fail(f"git {arguments} exited with {process.returncode}:\n{process.stderr}{process.stdout}")
        return process.stdout.strip()

    def commit_all(self, *arguments):
        self.run_git("add", "--all")
        self.run_git("commit", "--allow-empty", "--message", "Work", *arguments)

    def reset_to_head(self):
        """Delete the uncommitted records, their journal and the rollout logs."""
        self.run_git("clean", "-fdx", "prereg", "runs")
        self.delete_journal()

    def delete_journal(self):
        shutil.rmtree(self.root / self.run_git("rev-parse", "--git-common-dir") / "verdicts", ignore_errors=True)

    def run_cli(self, *arguments):
        """Run the `verdicts` command in this process, and restore `sys.modules` and `sys.path` afterwards."""
        output = io.StringIO()
        with (
            mock.patch.dict(sys.modules),
            mock.patch.dict(os.environ, IN_PROCESS_PLUGINS),
            mock.patch.object(sys, "path", list(sys.path)),
            redirect_stdout(output),
            redirect_stderr(output),
        ):
            exit_code = main(list(map(str, arguments)))
        return CommandResult(exit_code, output.getvalue())

    def seal_and_commit(self, *arguments):
        result = self.run_cli("seal", *arguments)
        if result.exit_code != 0:
            pytest.fail(f"verdicts seal exited with {result.exit_code}:\n{result.output}")
        self.commit_all()
        return result

    def run_pytest(self, *arguments, subprocess=False):
        json_path = self.root / "results.json"
        json_path.unlink(missing_ok=True)
        arguments = (*arguments, f"--verdicts-json={json_path}")
        if subprocess:
            result = self.pytester.runpytest_subprocess(*arguments)
        else:
            with mock.patch.dict(os.environ, {} if "-n" in arguments else IN_PROCESS_PLUGINS):
                result = self.pytester.runpytest_inprocess(*arguments, no_reraise_ctrlc=True)
        return PytestResult(
            exit_code=result.ret,
            output=collapse_whitespace(" ".join(result.outlines + result.errlines)),
            stdout_lines=result.outlines,
            stderr=result.stderr.str(),
            results=json.loads(json_path.read_bytes())["results"] if json_path.exists() else [],
            pytester_result=result,
        )

    def run_verdicts(self, *arguments, subprocess=False):
        """Run `pytest --verdicts`."""
        return self.run_pytest("--verdicts", *arguments, subprocess=subprocess)

    def seal_run_and_commit(self):
        """Seal, commit, run and commit, and return the first registration's result."""
        self.seal_and_commit()
        run = self.run_verdicts()
        if not run.results:
            pytest.fail(f"pytest --verdicts gave no result:\n{run.output}")
        self.commit_all()
        return run.results[0]

    def run_audit(self, *arguments):
        """Run `verdicts audit --json`, and check that its exit code matches its status."""
        result = self.run_cli("audit", "--json", *arguments)
        report = json.loads(result.output[result.output.index('{\n "format"') :])
        if result.exit_code != AUDIT_EXIT_CODES[report["status"]]:
            pytest.fail(f"verdicts audit exited with {result.exit_code} for the status {report['status']!r}.")
        findings = list(report["findings"])
        for registration in report["results"]:
            findings.extend(registration["findings"])
        lines = [f"{finding['level']}: {finding['text']}" for finding in findings]
        return AuditResult(report["status"], report["results"], "\n".join(lines))

    # Records and logs

    def list_records(self, kind):
        """Return the paths of the records of `kind`, such as "seal", or "*" for all."""
        return sorted(self.root.glob(f"prereg/**/{kind}-*.json"))

    def list_logs(self):
        return sorted(self.root.glob("runs/*/*.jsonl"))

    def read_records(self, kind):
        return [json.loads(path.read_bytes()) for path in self.list_records(kind)]

    def read_rollouts(self):
        return [json.loads(line) for path in self.list_logs() for line in path.read_bytes().splitlines()]

    def read_recorded_outcomes(self):
        """Return the outcomes in the finish records, keyed by (registration id, study name, cell as JSON)."""
        return {
            (finish["id"], study_name, json.dumps(column["cell"])): column["outcomes"]
            for finish in self.read_records("finish")
            for study_name, table in finish["tables"].items()
            for column in table["columns"]
        }
