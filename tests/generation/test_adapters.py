"""A LoRA changes the model as it does in peft, and is sealed by content."""

import json

import pytest
import tiny_models
import torch
from tiny_adapters import save_adapter

from harness import Model, read
from harness.errors import VerdictsError
from harness.models.messages import Message


def read_tokens(study, **model_fields):
    return [list(rollout["completions"][0][0]) for rollout in read(study.replace(model=Model("tiny", **model_fields)))]


def generate_with_peft(adapted_model, study):
    template = tiny_models.create_engines(tiny_models.create_model())[0].chat_template
    prompts = (torch.tensor([template.encode_prompt([Message("user", text)])]) for text in study.items.source)
    options = {"max_new_tokens": study.max_tokens, "do_sample": False, "eos_token_id": sorted(template.eos_token_ids)}
    return [adapted_model.generate(prompt, **options)[0, prompt.shape[1] :].tolist() for prompt in prompts]


def test_each_adapter_gives_tokens_of_peft_and_leaves_base_model_unchanged(project, tiny_study):
    base_tokens = read_tokens(tiny_study)

    for config in ({"seed": 1}, {"seed": 2, "use_rslora": True, "use_dora": True}):
        expected_tokens = generate_with_peft(save_adapter(project.root / "lora", **config), tiny_study)
        assert read_tokens(tiny_study, adapter="lora") == expected_tokens != base_tokens

    assert [tokens[:3] for tokens in base_tokens] == read_tokens(tiny_study.replace(max_tokens=3))


def test_hub_adapter_is_downloaded_at_its_commit(project, tiny_study, monkeypatch):
    expected_tokens = generate_with_peft(save_adapter(project.root / "snapshot"), tiny_study)
    downloads = []

    def download_snapshot(repository_id, revision, allow_patterns):
        downloads.append((repository_id, revision))
        return project.root / "snapshot"

    monkeypatch.setattr("huggingface_hub.snapshot_download", download_snapshot)

    assert read_tokens(tiny_study, adapter="owner/lora", adapter_revision="a" * 40) == expected_tokens
    assert downloads == [("owner/lora", "a" * 40)]


def test_adapter_that_is_neither_directory_nor_pinned_is_rejected(tiny_study):
    with pytest.raises(VerdictsError, match=r"Model\.adapter: owner/lora .* adapter_revision="):
        read_tokens(tiny_study, adapter="owner/lora")


def test_adapter_of_other_type_is_rejected(project, tiny_study):
    save_adapter(project.root / "lora")
    project.write_file("lora/adapter_config.json", json.dumps({"peft_type": "PREFIX_TUNING"}))

    with pytest.raises(VerdictsError, match='must be "LORA"'):
        read_tokens(tiny_study, adapter="lora")


@pytest.mark.parametrize("overrides", [{"num_hidden_layers": 2}, {"num_hidden_layers": 4}, {"intermediate_size": 8}])
@pytest.mark.filterwarnings("ignore:.*adapter keys")
def test_adapter_of_other_model_is_rejected(project, tiny_study, overrides):
    save_adapter(project.root / "lora", tiny_models.create_model(**overrides))

    with pytest.raises(VerdictsError, match=r"Model\.adapter: lora cannot be applied"):
        read_tokens(tiny_study, adapter="lora")
    assert project.list_records("*") == []


@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings", "ignore:.*tied")
def test_adapter_of_tied_embedding_is_rejected(project, tiny_study):
    tiny_models.save_model(project.root / "tiny", tie_word_embeddings=True)
    model = tiny_models.create_model(tie_word_embeddings=True)
    save_adapter(project.root / "lora", model, target_modules=["lm_head"], lora_alpha=16)

    with pytest.raises(VerdictsError, match="tied embeddings"):
        read_tokens(tiny_study, adapter="lora")
