"""Models in a local directory, and the errors for models that cannot run."""

import json

import pytest
import tiny_models
from huggingface_hub.errors import GatedRepoError

from harness import Behavior, Contrast, Items, Model, Phrases, Study, read
from harness.engine.provider import resolve_provider
from harness.errors import VerdictsError
from harness.models.runtime import RuntimeConfig

STUDY = Study(
    model=Model("tiny"),
    behavior=Behavior("any", direction=Contrast("pairs.csv"), scorer=Phrases("a")),
    arm="induce",
    items=Items("items.csv", n=8),
    layer=1,
    doses=(20,),
    max_tokens=4,
)
REMOTE_CODE_SOURCE = """
from transformers import LlamaConfig, LlamaForCausalLM

class CustomConfig(LlamaConfig):
    model_type = "custom"

class CustomModel(LlamaForCausalLM):
    config_class = CustomConfig
"""


@pytest.fixture
def model_directory(project):
    tiny_models.save_model(project.root / "tiny")
    return project.root / "tiny"


def read_answers(study, **read_kwargs):
    return [rollout["answer"] for rollout in read(study, **read_kwargs)]


def test_changed_weights_are_not_served_from_cache(model_directory):
    original_answers = read_answers(STUDY)

    tiny_models.save_model(model_directory, seed=1)

    assert read_answers(STUDY) != original_answers


@pytest.mark.parametrize(
    ("file_name", "expected_message"),
    [
        ("chat_template.jinja", "no chat template"),
        ("model.safetensors", "no safetensors"),
        ("config.json", "config.json"),
    ],
)
def test_missing_model_file_is_reported_before_run_starts(project, model_directory, file_name, expected_message):
    (model_directory / file_name).unlink()

    with pytest.raises(VerdictsError, match=expected_message):
        read(STUDY)
    assert project.list_records("start") == []


def test_item_longer_than_context_is_rejected(model_directory):
    with pytest.raises(VerdictsError, match="Shorten the longest items"):
        read(STUDY.replace(items=Items([f"{number} " * 1500 for number in range(8)])))


def test_gated_model_error_explains_how_to_get_access(monkeypatch):
    def raise_gated_error(*args, **kwargs):
        raise GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_gated_error)

    with pytest.raises(VerdictsError, match="Accept its terms"):
        resolve_provider(Model("owner/name"), None, RuntimeConfig(), 0).get_layer_count()


def test_remote_code_runs_only_when_spec_allows_it(model_directory):
    expected_answers = read_answers(STUDY, dose=20)
    config = json.loads((model_directory / "config.json").read_bytes())
    config["model_type"] = "custom"
    config["auto_map"] = {"AutoConfig": "custom.CustomConfig", "AutoModelForCausalLM": "custom.CustomModel"}
    (model_directory / "config.json").write_text(json.dumps(config))
    marker_path = model_directory / "executed"
    (model_directory / "custom.py").write_text(f"{REMOTE_CODE_SOURCE}\nopen({str(marker_path)!r}, 'w').close()")

    with pytest.raises(VerdictsError, match="remote_code=True"):
        read(STUDY)
    assert not marker_path.exists()
    assert read_answers(STUDY.replace(model=Model("tiny", remote_code=True)), dose=20) == expected_answers
    with pytest.raises(VerdictsError, match="pin the commit"):
        resolve_provider(Model("owner/name", remote_code=True), None, RuntimeConfig(), 0)
