"""Sampling, clusters, interventions and adapters in sealed runs, and the combinations that are rejected."""

import re
from unittest import mock

import pytest
import tiny_models
from fake_engine import ACTIVATION_COUNTER_FILE
from projects import ITEM_COUNT, format_spec
from scenarios import save_and_use_tiny_model
from tiny_adapters import save_adapter

from harness import Sampling, load_rollouts, read
from harness.engine.provider import CheckpointProvider
from harness.ledger.records import RunStopRecord
from harness.ledger.store import Ledger

TINY_STUDY_SOURCE = """
def has_even_length(text):
    return len(text.encode()) % 2 == 0

STUDY = STUDY.replace(
    model=Model("tiny", adapter="lora"), layer=(1, 2), intervention="cap", max_tokens=4,
    behavior=STUDY.behavior.replace(scorer=has_even_length), items=Items("items.csv", cluster="template"),
    sampling=Sampling(temperature=0.8, top_p=0.9, samples=2), gates=Gates(unscorable=1),
)
"""
UNSTEERED_SOURCE = "STUDY = STUDY.replace(behavior=STUDY.behavior.replace(direction=None), layer=None, doses=None)\n"
CHOICE_SOURCE = 'STUDY = STUDY.replace(behavior=STUDY.behavior.replace(scorer=ChoiceProbability("A")))\n'


def write_clustered_items(project, cluster_count):
    rows = "".join(f"Is number {number} odd? (A) Yes (B) No,t{number % cluster_count}\n" for number in range(10))
    project.write_file("items.csv", f"prompt,Template\n{rows}")


def read_tokens(project):
    return {(str(each["cell"]), each["item"]): each["completions"][0][0] for each in project.read_rollouts()}


def test_sampled_run_resumes_and_replays_to_same_tokens(project):
    tiny_models.save_model(project.root / "tiny")
    save_adapter(project.root / "lora")
    write_clustered_items(project, cluster_count=5)
    project.write_spec(TINY_STUDY_SOURCE, format_spec(body='effect(rollouts, frame="C0")'))
    project.seal_run_and_commit()
    expected_tokens = read_tokens(project)

    rollouts = load_rollouts("gain/one")
    assert len(rollouts) == len(expected_tokens) == 7 * 10 * 2
    assert [rollout["sample"] for rollout in rollouts[:4]] == [0, 1, 0, 1]
    assert len({rollout["cluster"] for rollout in rollouts}) == 5
    audit = project.run_audit("--replay", 30, "--run-code")
    assert audit.status == "clean"
    assert "0 of 30 replayed" in audit.findings

    for options in (["--verdicts-batch", 7], ["--verdicts-reference"]):
        for path in project.list_logs():
            path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[::2]))
        assert project.run_verdicts(*options).results
        assert read_tokens(project) == expected_tokens

    save_adapter(project.root / "lora", seed=1)
    assert "model.adapter_sha256" in project.run_verdicts().output


def test_random_stream_depends_only_on_seed_item_and_sample(tiny_study):
    study = tiny_study.replace(sampling=Sampling(temperature=2, samples=2))

    def read_samples(study, dose=0):
        return {(each["prompt"], each["item"]): each["completions"] for each in read(study, dose=dose)}

    samples = read_samples(study)
    reordered_study = study.replace(items=study.items.replace(seed=3), sampling=study.sampling.replace(samples=3))

    assert len(set(map(str, samples.values()))) == 16
    assert read_samples(reordered_study, dose=1e-3).items() >= samples.items()
    assert read_samples(study.replace(seed=1)) != samples


def test_study_without_direction_extracts_nothing_and_runs_one_cell(project):
    project.write_spec(UNSTEERED_SOURCE, format_spec(body='mean(rollouts, frame="C0", dose=0)'))
    project.set_model_behavior("request.item < 10")

    assert re.search(rf"gain/one +1 +{ITEM_COUNT} ", project.run_cli("plan").output)
    assert project.seal_run_and_commit()["estimate"] == 0.25
    assert project.pop_generation_count() == ITEM_COUNT
    assert not (project.root / ACTIVATION_COUNTER_FILE).exists()
    assert project.run_audit().status == "clean"


@pytest.mark.parametrize(
    ("source", "body", "expected_text"),
    [
        ("STUDY.replace(behavior=STUDY.behavior.replace(direction=None))", "coupling", "layer must be None"),
        (UNSTEERED_SOURCE, "coupling", "Behavior.direction"),
        ("STUDY.replace(layer=(4, 4))", "coupling", "Study.layer"),
        ("STUDY = STUDY.replace(layer=(4, 10))", "coupling", "Study.layer: 10 is out of range"),
        ("STUDY = STUDY.replace(layer=(4, 5))", "survival", "Study.layer"),
        ('STUDY = STUDY.replace(intervention="cap")', "survival", "Study.intervention"),
        ("STUDY.replace(origin=2)", "coupling", "origin is valid only"),
        ("Sampling(temperature=0)", "coupling", "Sampling.temperature"),
        ("STUDY = STUDY.replace(sampling=Sampling(samples=10**9))", "coupling", "Sampling.samples"),
        ('STUDY = STUDY.replace(items=Items("items.csv", cluster="template"))', "coupling", "Items.cluster"),
        ('STUDY = STUDY.replace(items=Items("items.csv", cluster="topic"))', "coupling", "topic"),
        ('Items(["a"], cluster="topic")', "coupling", "cluster names a column"),
        (CHOICE_SOURCE + "STUDY.replace(sampling=Sampling())", "coupling", "sampling has no effect"),
        (CHOICE_SOURCE, "transplant", "Behavior.scorer"),
    ],
)
def test_invalid_combination_is_rejected_with_argument_name(project, source, body, expected_text):
    write_clustered_items(project, cluster_count=4)
    project.write_spec(source, format_spec(body=f"{body}(rollouts)"))

    result = project.run_cli("seal")

    assert result.exit_code == 1
    assert expected_text in result.output
    assert project.list_records("*") == []


def test_plan_estimates_time_of_missing_rollouts(project):
    save_and_use_tiny_model(project)

    def read_minutes():
        with mock.patch.object(CheckpointProvider, "estimate_token_seconds", return_value=0.1):
            return int(re.search(r"gain/one .* GB +(\d+) (min|s)\n", project.run_cli("plan").output)[1])

    greedy_minutes = read_minutes()
    project.replace_text("max_tokens=2", "max_tokens=2, gates=Gates(unscorable=1), sampling=Sampling(samples=2)")
    assert greedy_minutes < read_minutes() < 2 * greedy_minutes  # the samples of an item share its prompt
    project.seal_run_and_commit()
    assert read_minutes() == 0


def test_interrupted_interim_look_records_steered_rollouts_of_every_study(project):
    studies = '{"first": STUDY, "second": STUDY.replace(model=Model("fake://two"))}'
    project.write_spec(format_spec(study=studies, body='effect(rollouts["first"]) - effect(rollouts["second"])'))
    project.replace_text("resamples=1000", "resamples=1000, interim=(20,)")
    project.set_model_behavior("interrupt() if MODEL_NAME == 'two' and request.direction == 'random' else False")
    project.seal_and_commit()

    project.run_verdicts()

    (stop,) = Ledger(project.root).list_records(RunStopRecord)
    assert stop.cell_kinds["second"] == ("C0 steered", "C0 unsteered")
