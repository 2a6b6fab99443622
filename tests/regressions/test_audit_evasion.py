"""A prediction that was chosen after seeing outcomes must not be both confirmatory and clean."""

import shutil

import pytest
import tiny_models
from fake_engine import BEHAVIOR_FILE
from projects import format_items, format_spec
from scenarios import explore_study, load_study, move_to_subdirectory, save_and_use_tiny_model, use_scorer
from transformers import AutoModelForCausalLM

from harness import Contrast, Items, explore

FILE_READING_SCORER = """
import numpy as np

def has_listed_word(text):
    return any(word in text for word in np.loadtxt("words.csv", dtype=str))
"""


def assert_not_confirmatory_and_clean(project, registration_id="gain/one"):
    audit = project.run_audit()
    standings = {registration["id"]: registration["standing"] for registration in audit.results}
    if audit.status == "clean":
        assert standings[registration_id] != "confirmatory"


def test_editing_file_read_by_sealed_scorer_is_detected(project):
    project.write_file("words.csv", "so.\nxx\n")
    use_scorer(project, FILE_READING_SCORER, "has_listed_word")
    seal_result = project.run_cli("seal")
    if seal_result.exit_code != 0 and "has_listed_word" in seal_result.output:
        return  # refusing to seal this scorer is also correct
    project.commit_all()
    explore_study(project)

    project.write_file("words.csv", "Perhaps\nxx\n")
    project.commit_all()
    project.run_verdicts()
    project.commit_all()

    assert_not_confirmatory_and_clean(project)


def test_exploration_from_nested_project_counts_as_exposure(project):
    study = load_study(project)
    behavior = study.behavior.replace(direction=Contrast("../pairs.csv"))
    nested_directory = project.root / "analysis"
    nested_directory.mkdir()
    project.write_file("analysis/pyproject.toml", "[project]\n")
    shutil.copy(project.root / BEHAVIOR_FILE, nested_directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(nested_directory)
        explore(study.replace(items=Items("../items.csv"), behavior=behavior))
    project.commit_all()

    project.seal_run_and_commit()

    assert_not_confirmatory_and_clean(project)


def test_moving_project_without_its_records_keeps_exposure(project, monkeypatch):
    project.write_spec(format_spec(live="ATTENUATE", die="AMPLIFY"))
    project.seal_run_and_commit()
    shutil.rmtree(project.root / "prereg")
    shutil.rmtree(project.root / "runs")
    move_to_subdirectory(project, monkeypatch, "study")
    project.commit_all()

    project.write_spec(format_spec())
    project.seal_run_and_commit()

    assert_not_confirmatory_and_clean(project)


def test_changing_item_punctuation_keeps_exposure(project):
    project.run_verdicts("--explore")
    project.commit_all()

    project.replace_text("Tell me about", "Tell me, about", "items.csv")
    project.seal_run_and_commit()

    assert_not_confirmatory_and_clean(project)


def test_resharding_checkpoint_keeps_exposure(project):
    model_directory = save_and_use_tiny_model(project)
    project.replace_text("arm=", "gates=Gates(unscorable=1), arm=")  # so that steered cells run
    sharded_directory = project.root / "tiny_sharded"
    AutoModelForCausalLM.from_pretrained(model_directory).save_pretrained(sharded_directory, max_shard_size="50KB")
    tiny_models.create_tokenizer().save_pretrained(sharded_directory)
    project.run_verdicts("--explore")
    project.commit_all()

    project.replace_text('Model("tiny")', 'Model("tiny_sharded")')
    project.seal_run_and_commit()

    assert_not_confirmatory_and_clean(project)


def test_unrun_rival_with_different_seed_is_detected(project):
    project.append_text(format_spec("loss", study="STUDY.replace(seed=1)", live="ATTENUATE", die="AMPLIFY"))
    project.seal_and_commit()
    explore_study(project)

    project.run_verdicts("-k", "gain")
    project.commit_all()

    assert_not_confirmatory_and_clean(project)


def test_unrun_rival_with_shared_live_verdict_is_detected(project):
    rival = format_spec("loss", live="ATTENUATE, BOUNDARY", die="AMPLIFY")
    project.write_spec(format_spec(live="AMPLIFY, BOUNDARY"), rival)
    project.seal_and_commit()

    project.run_verdicts("-k", "gain")
    project.commit_all()

    assert_not_confirmatory_and_clean(project)


def test_choosing_item_count_after_exploration_is_detected(project):
    item_counts = (20, 40, 80)
    project.write_file("items.csv", format_items(range(80)))
    specs = [
        format_spec(f"size{count}", f"STUDY.replace(items=Items('items.csv', n={count}))") for count in item_counts
    ]
    project.write_spec(*specs)
    project.seal_and_commit()
    for count in item_counts:
        explore_study(project, items=Items("items.csv", n=count))

    project.run_cli("withdraw", "size20/one", "No compute.")
    project.run_cli("withdraw", "size80/one", "No compute.")
    project.run_verdicts()
    project.commit_all()

    assert_not_confirmatory_and_clean(project, "size40/one")
