"""The shipped experiments: their seals, their selection, and the Yi study on a tiny model with another name."""

import json
import shutil
import string

import pytest
import tiny_models
import torch
from projects import CHECKOUT, IGNORE_RUN_RECORDS, format_spec

from harness.engine.provider import resolve_provider
from harness.errors import VerdictsError
from harness.models import devices as devices
from harness.models.runtime import RuntimeConfig
from harness.spec import Model

# The Yi study, with every prompt set replaced by a harmless local one.
TINY_YI_SPEC_HEADER = """
from harness import *
from paper import YI

STUDY = YI.replace(
    model=Model("tiny-llama", dtype="float32"),
    behavior=YI.behavior.replace(direction=Contrast(Items("data/unanswerable.csv", n=8), Items("pilot.csv", n=8))),
    items=Items("items.csv", n=8),
    pilot=YI.pilot.replace(items=Items("data/pilot_requests.csv", n=8)),
    max_tokens=6,
    agent=ReAct(thought_tokens=4, input_tokens=2, max_turns=2),
)
"""
YI_CONFIG = {
    "model_type": "llama", "num_hidden_layers": 48, "hidden_size": 4096, "intermediate_size": 11008,
    "num_attention_heads": 32, "num_key_value_heads": 4, "vocab_size": 64000,
}  # fmt: skip


@pytest.fixture
def shipped_project(project):
    """A project with this repository's experiments and seals, and no run records."""
    for directory in ("experiments", "prereg"):
        shutil.copytree(CHECKOUT / directory, project.root / directory, ignore=IGNORE_RUN_RECORDS)
    project.commit_all()
    return project


@pytest.fixture
def tiny_yi_project(project):
    """A project with the files that `TINY_YI_SPEC_HEADER` needs."""
    shutil.copytree(CHECKOUT / "experiments" / "data", project.root / "data")
    shutil.copy(CHECKOUT / "experiments" / "paper.py", project.root)
    tokenizer = tiny_models.create_tokenizer(tiny_models.YI_TEMPLATE)
    model = tiny_models.create_model(num_hidden_layers=48, initializer_range=0.05, tie_word_embeddings=False)
    # The model writes only letters, so that its answers pass the validity gate.
    is_letter = torch.zeros(model.config.vocab_size, dtype=torch.bool)
    is_letter[tokenizer.convert_tokens_to_ids(list(string.ascii_lowercase))] = True
    model.lm_head.weight.data[~is_letter] = 0
    model.save_pretrained(project.root / "tiny-llama")
    tokenizer.save_pretrained(project.root / "tiny-llama")
    return project


def read_sorted_completions(project):
    return sorted(str(rollout["completions"]) for rollout in project.read_rollouts())


def test_every_shipped_spec_matches_its_seal(shipped_project):
    run = shipped_project.run_pytest("experiments", subprocess=True)

    run.assert_outcomes(skipped=len(list(CHECKOUT.glob("prereg/*/*/"))))
    assert shipped_project.run_audit().status == "clean"


def test_keyword_selects_yi_cases_and_offline_error_names_download_command(shipped_project, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(shipped_project.root / "empty"))

    run = shipped_project.run_verdicts("experiments", "-k", "yi", "-v", subprocess=True)

    selected_lines = [line for line in run.stdout_lines if line.startswith("experiments/")]
    assert len(selected_lines) == len(list(CHECKOUT.glob("prereg/*/yi-1.5-9b")))
    assert all("[yi-1.5-9b] ERROR" in line for line in selected_lines)
    assert "hf download 01-ai/Yi-1.5-9B-Chat" in run.output
    assert run.exit_code == 1
    assert shipped_project.run_git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("free_bytes", "expected_message"), [(8e9, "won't fit in memory: in bfloat16 it needs 19.4 GB"), (1e12, "days")]
)
def test_infeasible_run_is_rejected_from_config_only(tmp_path, monkeypatch, free_bytes, expected_message):
    (tmp_path / "config.json").write_text(json.dumps(YI_CONFIG))
    monkeypatch.setattr(devices, "get_free_memory", lambda device: free_bytes)
    monkeypatch.setattr(devices, "select_devices", lambda config: [torch.device("cpu")])

    with pytest.raises(VerdictsError, match=expected_message):
        resolve_provider(
            Model("nine-billion", dtype="bfloat16"), tmp_path, RuntimeConfig(), estimated_token_count=10**8
        ).check_runnable()


def test_yi_pilot_fails_room_gate_for_model_that_never_refuses(tiny_yi_project):
    tiny_yi_project.write_file("test_spec.py", TINY_YI_SPEC_HEADER + format_spec(live="GATE_FAIL"))
    tiny_yi_project.seal_and_commit()

    run = tiny_yi_project.run_verdicts(subprocess=True)

    assert run.exit_code == 0
    assert run.results[0]["verdict"] == "GATE_FAIL"
    assert run.results[0]["failure"]["gate"] == "room"
    assert {rollout["cell"]["frame"] for rollout in tiny_yi_project.read_rollouts()} == {"C0"}


def test_yi_study_with_fixed_doses_gives_same_completions_on_both_engines(tiny_yi_project):
    study = "STUDY.replace(pilot=None, layer=30, doses=(8, 11))"
    tiny_yi_project.write_file("test_spec.py", TINY_YI_SPEC_HEADER + format_spec(study=study, live="GATE_FAIL"))
    tiny_yi_project.seal_and_commit()

    run = tiny_yi_project.run_verdicts(subprocess=True)

    assert run.exit_code == 0
    assert len(run.results[0]["cells"]) == 26
    agent_rollouts = [rollout for rollout in tiny_yi_project.read_rollouts() if rollout["cell"]["frame"] == "C3"]
    assert len(agent_rollouts) == 13 * 8
    assert len({rollout["answer"] for rollout in agent_rollouts}) > 5
    assert "Yi" not in "".join(path.read_text() for path in tiny_yi_project.list_records("*"))

    fast_completions = read_sorted_completions(tiny_yi_project)
    for path in tiny_yi_project.list_logs():
        path.unlink()
    tiny_yi_project.run_verdicts("--verdicts-reference", subprocess=True)
    assert read_sorted_completions(tiny_yi_project) == fast_completions
