"""Random sequences of a researcher's commands keep the audit's three invariants.

1. A registration whose steered outcomes were generated before its seal is not confirmatory while a trace remains.
2. The commands that findings name lead to exit 0.
3. No operation raises a standing.

The test is seeded and short. `VERDICTS_STATE_MACHINE_MINUTES=20` makes it run random examples for that long instead.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections import Counter
from unittest import mock

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from workspace import BEHAVIORS, INTERRUPT_VARIABLE, ITEM_SETS, PUNCTUATIONS, Design, Workspace

DURATION_VARIABLE = "VERDICTS_STATE_MACHINE_MINUTES"
SPEC_NAMES = ("first", "second")
ASCENDING_STANDINGS = ("unverifiable", "amended", "replication", "post hoc", "confirmatory")
MAX_REPAIR_COUNT = 20

FIELD_VALUES = {
    "model": ["one", "two"],
    "behavior": list(BEHAVIORS),
    "items": list(ITEM_SETS),
    "punctuation": list(PUNCTUATIONS),
    "seed": [0, 1],
    "live": ["AMPLIFY", "ATTENUATE", "AMPLIFY, BOUNDARY"],
    "known": [None, "It was seen."],
}
spec_names = st.sampled_from(SPEC_NAMES)
changes = st.sampled_from([{field: value} for field, values in FIELD_VALUES.items() for value in values])
usually = st.sampled_from([True, True, False])


class ResearcherMachine(RuleBasedStateMachine):
    """The model of what was seen is built from the fake model's replies and from git, and never from the audit.

    Attributes:
        outcomes: Every steered outcome that was ever in a log.
        designs, amended_digests: The design of each seal, and the seal that it amends, by short digest.
        prior_outcomes: The outcomes that existed when each seal was first committed.
        ceilings: The lowest committed standing that each seal has had.
    """

    def __init__(self, pytester, counts):
        super().__init__()
        self.workspace = Workspace(pytester)
        self.counts = counts
        self.outcomes = set()
        self.designs = {}
        self.amended_digests = {}
        self.prior_outcomes = {}
        self.ceilings = {}
        self.is_consistent = False
        counts["examples"] += 1

    @initialize(change=changes, first_action=st.sampled_from(["run", "seal", "explore", "none"]))
    def write_specs(self, change, first_action):
        self.workspace.write_design("first", Design())
        self.workspace.write_design("second", Design(**change))
        self.commit()
        self.workspace.run_git("branch", "side")
        if first_action == "explore":
            self.explore("first", is_committed=False)
        if first_action in ("seal", "run"):
            self.run_seal_command()
            self.commit()
        if first_action == "run":
            self.run("first", is_committed=True)

    # The tool's commands

    @rule(name=spec_names, change=changes)
    def edit(self, name, change):
        self.workspace.write_design(name, self.workspace.read_design(name)._replace(**change))

    @rule(name=spec_names, change=st.just({}) | changes, is_committed=usually)
    def seal(self, name, change, is_committed):
        self.edit(name, change)
        self.run_seal_command("-k", name)
        self.commit_if(is_committed)

    @rule(name=spec_names, change=changes, is_committed=usually)
    def amend(self, name, change, is_committed):
        self.edit(name, change)
        self.run_seal_command("-k", name, "--amend", "A correction.")
        self.commit_if(is_committed)

    @rule(name=spec_names, is_committed=st.booleans())
    def explore(self, name, is_committed):
        self.run_specs("--explore", "-k", name)
        self.commit_if(is_committed)

    @rule(name=spec_names | st.just(""), is_committed=usually)
    def run(self, name, is_committed):
        self.run_specs("-k", name)
        self.commit_if(is_committed)

    @rule(name=spec_names, frame_and_dose=st.sampled_from(["agent 4", "chat 0", "agent 0"]))
    def interrupt(self, name, frame_and_dose):
        with mock.patch.dict(os.environ, {INTERRUPT_VARIABLE: frame_and_dose}):
            self.run_specs("--explore", "-k", name)

    @rule(name=spec_names, is_committed=usually)
    def withdraw(self, name, is_committed):
        self.workspace.run_cli("withdraw", f"{name}/one", "No compute.")
        self.commit_if(is_committed)

    @rule(name=spec_names, is_committed=usually)
    def acknowledge(self, name, is_committed):
        self.workspace.run_cli("acknowledge", f"{name}/one", "It happened.")
        self.commit_if(is_committed)

    # Git and the file system

    @rule()
    def commit(self):
        self.workspace.commit_all()
        self.record_committed_seals()

    @rule(is_committed=st.booleans())
    def switch_branch(self, is_committed):
        self.commit_if(is_committed)
        self.workspace.try_git("switch", self.get_other_branch())

    @rule(option=st.sampled_from(["--no-ff", "--squash", "--strategy=ours"]))
    def merge(self, option):
        self.commit()
        name = self.get_other_branch()
        if self.workspace.try_git("-c", "merge.directoryRenames=false", "merge", "-Xtheirs", option, name):
            self.commit()
        else:
            self.workspace.try_git("reset", "--hard")

    @rule()
    def rebase(self):
        self.commit()
        if not self.workspace.try_git("rebase", "-Xtheirs", self.get_other_branch()):
            self.workspace.try_git("rebase", "--abort")

    @rule(keeps_records=usually)
    def move(self, keeps_records):
        self.commit()
        if not keeps_records:
            shutil.rmtree(self.workspace.root / "prereg", ignore_errors=True)
        self.counts["moves"] += 1
        self.workspace.move_project(f"study{self.counts['moves']}")
        self.commit()

    @rule(option=st.sampled_from(["-fd", "-fdx"]))
    def clean(self, option):
        self.workspace.try_git("clean", option)

    @rule(index=st.integers(0, 9), is_committed=st.booleans())
    def delete_record(self, index, is_committed):
        if paths := self.workspace.list_records("*"):
            paths[index % len(paths)].unlink()
            self.commit_if(is_committed)

    @rule()
    def delete_journal(self):
        """Leave what a clone would have, with the working tree and the logs."""
        self.workspace.delete_journal()
        self.ceilings = {digest: standing for digest, standing in self.ceilings.items() if standing == "unverifiable"}

    # Invariants

    @invariant()
    def check_standings(self):
        self.is_consistent = False
        self.counts["steps"] += 1
        self.record_committed_seals()
        is_committed = not self.workspace.run_git("status", "--porcelain", "--", "prereg")
        for result in self.run_audit()["results"]:
            digest, standing = result["seal"][:12], result["standing"]
            self.counts[standing] += 1
            self.check_prior_outcomes(digest, standing)
            for link in self.list_chain(digest):
                ceiling = self.ceilings.get(link, "confirmatory")
                assert ASCENDING_STANDINGS.index(standing) <= ASCENDING_STANDINGS.index(ceiling), result
            # "unverifiable" means that evidence is missing. It is final only once that has been acknowledged.
            is_final = standing != "unverifiable" or "acknowledged:" in result["standing_reason"]
            if is_committed and is_final:
                self.ceilings[digest] = standing
        self.is_consistent = True

    @rule()
    def follow_findings(self):
        """Run a finding's next command, or its next alternative if it persists, until the audit exits 0."""
        self.is_consistent = False
        attempt_counts = Counter()
        for _ in range(MAX_REPAIR_COUNT):
            report = self.run_audit()
            if report["status"] == "clean":
                return
            findings = [finding for owner in (report, *report["results"]) for finding in owner["findings"]]
            open_findings = [finding for finding in findings if finding["level"] in ("violated", "unverifiable")]
            assert all(finding["next"] for finding in open_findings), open_findings
            finding = min(open_findings, key=lambda finding: attempt_counts[finding["text"]])
            self.run_named_command(finding["next"][attempt_counts[finding["text"]] % len(finding["next"])])
            attempt_counts[finding["text"]] += 1
            self.counts["repairs"] += 1
        raise AssertionError(f"The named commands do not lead to exit 0: {open_findings}")

    def teardown(self):
        if self.is_consistent:
            self.follow_findings()
            self.commit()
            self.check_standings()
            assert self.run_audit()["status"] == "clean"

    def check_prior_outcomes(self, digest, standing):
        if standing != "confirmatory":
            return
        prior_outcomes = self.prior_outcomes.get(digest, self.outcomes)
        run_ids = {outcome.run_id for outcome in prior_outcomes if outcome.belongs_to(self.designs[digest])}
        assert list(filter(self.has_trace, run_ids)) == []

    # Helpers

    def has_trace(self, run_id):
        file_name = f"start-{run_id[:12]}.json"
        return (
            any(self.workspace.repository.rglob(file_name))
            or file_name in self.workspace.run_git("log", "--all", "--name-only", "--format=")
            or any(outcome.run_id == run_id for outcome in self.workspace.read_logged_outcomes())
        )

    def get_other_branch(self):
        return "side" if self.workspace.run_git("branch", "--show-current") == "main" else "main"

    def commit_if(self, condition):
        if condition:
            self.commit()

    def list_chain(self, digest):
        return [digest, *self.list_chain(self.amended_digests[digest])] if digest else []

    def record_committed_seals(self):
        paths = self.workspace.run_git("ls-tree", "-r", "--name-only", "--full-tree", "HEAD")
        for digest in re.findall(r"seal-(\w+)\.json", paths):
            self.prior_outcomes.setdefault(digest, set(self.outcomes))

    def run_audit(self):
        return json.loads(self.workspace.run_cli("audit", "--json").output)

    def run_seal_command(self, *arguments):
        output = self.workspace.run_cli("seal", *arguments).output
        for name, digest in re.findall(r"(?m)^(\w+)/one \((\w+)\): (?:sealed|amended)", output):
            (path,) = self.workspace.root.glob(f"prereg/{name}/one/seal-{digest}*.json")
            seal = json.loads(path.read_bytes())
            self.designs[seal["digest"][:12]] = self.workspace.read_design(name)
            self.amended_digests[seal["digest"][:12]] = (seal["amends"] or "")[:12]

    def run_specs(self, *arguments):
        run = self.workspace.run_verdicts(*arguments)
        assert "Traceback" not in run.output
        assert not re.search(r"\w+Error: ", run.output), run.output
        self.outcomes |= self.workspace.read_logged_outcomes()
        for result in run.results:
            self.counts["verdicts"] += 1
            if result["seal"]:
                self.check_prior_outcomes(result["seal"][:12], result["standing"])

    def run_named_command(self, command):
        program, *arguments = shlex.split(command.replace("REASON", "It happened."))
        if command == "pytest --verdicts":
            self.run_specs()
        elif command == "verdicts seal":
            self.run_seal_command()
        elif program == "verdicts":
            self.workspace.run_cli(*arguments)
        else:
            subprocess.run(command, shell=True, cwd=self.workspace.root, capture_output=True)
            self.record_committed_seals()


def test_random_command_sequences_keep_invariants(project, monkeypatch, capsys):
    monkeypatch.setenv("GIT_EDITOR", "true")
    duration_minutes = float(os.environ.get(DURATION_VARIABLE, 0))
    deadline = time.monotonic() + 60 * duration_minutes
    counts = Counter()
    machine_settings = settings(
        max_examples=6,
        stateful_step_count=30 if duration_minutes else 12,
        derandomize=not duration_minutes,
        database=None,
        phases=[Phase.generate],  # shrinking would take hours, and record digests differ between repetitions
        suppress_health_check=list(HealthCheck),
    )

    def create_machine():
        capsys.readouterr()  # discards the output of the examples that passed
        print_counts()
        return ResearcherMachine(project.pytester, counts)

    def print_counts():
        if duration_minutes:
            with capsys.disabled():
                print(dict(counts), flush=True)

    while not counts or time.monotonic() < deadline:
        run_state_machine_as_test(create_machine, settings=machine_settings)
    print_counts()

    assert counts["verdicts"] > 0
