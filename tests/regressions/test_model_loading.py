"""The model that runs is the one that was fingerprinted, and an unusable model gives a short error."""

import json

import pytest
import tiny_models
import torch
from projects import format_items
from safetensors.torch import load_file, save_file
from scenarios import save_and_use_tiny_model, use_tiny_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from harness import Model
from harness.engine.provider import resolve_provider
from harness.errors import VerdictsError
from harness.models.chat_template import ChatTemplate
from harness.models.messages import Message
from harness.models.runtime import RuntimeConfig

FLOAT8_MAX = 448
TOOL_CALL = Message("call", json.dumps({"name": "lookup", "arguments": {"query": "chat format"}}))


def test_adapter_files_are_rejected(tmp_path):
    tiny_models.save_model(tmp_path)
    config = {
        "peft_type": "LORA",
        "r": 2,
        "lora_alpha": 4,
        "target_modules": ["v_proj"],
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": "tiny",
    }
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    prefix = "base_model.model.model.layers.0.self_attn.v_proj"
    tensors = {f"{prefix}.lora_A.weight": torch.ones(2, 32), f"{prefix}.lora_B.weight": torch.ones(16, 2)}
    save_file(tensors, tmp_path / "adapter_model.safetensors")

    with pytest.raises(VerdictsError, match="merge_and_unload"):
        resolve_provider(Model("tiny"), tmp_path, RuntimeConfig(), 0).get_fingerprint()


def test_context_overflow_in_agent_frame_is_detected_before_any_rollout(project):
    save_and_use_tiny_model(project)
    # The last item has 1,900 tokens of the 2,048 in the context. The agent's system prompt exceeds the remainder.
    project.write_file("items.csv", format_items(range(8)) + "word " * 380 + "\n")
    project.seal_and_commit()

    run = project.run_verdicts()
    project.commit_all()

    assert "(1899 characters) in frame C3" in run.output
    assert project.list_records("start") == []
    assert project.read_rollouts() == []
    project.write_file("items.csv", format_items(range(9)))
    project.seal_and_commit("--amend", "Shorten one item.")
    project.run_verdicts()
    project.commit_all()
    audit = project.run_audit()
    assert audit.status == "clean", audit.findings


@pytest.mark.parametrize(
    ("role", "history"),
    [("user", []), ("tool", [Message("user", "Describe the chat format."), TOOL_CALL])],
    ids=["user", "tool"],
)
def test_special_token_in_message_content_is_encoded_as_text(role, history):
    tokenizer = tiny_models.create_tokenizer(tiny_models.TOOLS_TEMPLATE)
    template = ChatTemplate(tokenizer)
    end_of_turn_id = tokenizer.convert_tokens_to_ids("<|im_end|>")
    expected_count = template.encode_prompt([*history, Message(role, "A turn ends with a marker.")]).count(
        end_of_turn_id
    )

    token_ids = template.encode_prompt([*history, Message(role, "A turn ends with <|im_end|>.")])

    assert token_ids.count(end_of_turn_id) == expected_count


def test_unexpected_checkpoint_tensors_fail_run_without_verdict(project):
    checkpoint_path = save_and_use_tiny_model(project) / "model.safetensors"
    # config.json has no quantization_config, so the FP8 weights are loaded without their scale factors.
    tensors = {name: tensor.clone() for name, tensor in load_file(checkpoint_path).items()}
    for name in [name for name in tensors if name.endswith("proj.weight")]:
        scale = tensors[name].abs().max() / FLOAT8_MAX
        tensors[name] = (tensors[name] / scale).to(torch.float8_e4m3fn)
        tensors[f"{name}_scale_inv"] = scale.reshape(1, 1)
    save_file(tensors, checkpoint_path, {"format": "pt"})
    project.seal_and_commit()

    run = project.run_verdicts()

    assert run.results == []
    assert "scale_inv" in run.output


def test_partial_snapshot_that_transformers_loads_runs_offline(project, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    revision = "a" * 40
    cache_directory = tmp_path / "models--test--tiny"
    snapshot_directory = cache_directory / "snapshots" / revision
    tiny_models.save_model(snapshot_directory)
    # from_pretrained on a sharded checkpoint caches the repository's whole file listing, but only the files it reads.
    file_names = [path.name for path in snapshot_directory.iterdir()] + ["merges.txt", "vocab.json"]
    listing = {"format_version": 1, "files": {name: {"size": 1, "blob_id": "0"} for name in file_names}}
    for name, text in {"refs/main": revision, f"trees/{revision}.json": json.dumps(listing)}.items():
        (cache_directory / name).parent.mkdir()
        (cache_directory / name).write_text(text)
    AutoModelForCausalLM.from_pretrained("test/tiny")
    AutoTokenizer.from_pretrained("test/tiny")
    use_tiny_model(project, "test/tiny")

    run = project.run_verdicts("--explore")

    assert run.results, run.output


def test_tokenizer_larger_than_embedding_gives_short_error(project):
    save_and_use_tiny_model(project, vocab_size=200)  # the tokenizer has 260 tokens

    run = project.run_verdicts("--explore")

    assert run.results == []
    assert "vocab_size=200" in run.output
    assert "IndexError" not in run.output


def test_missing_quantization_backend_gives_short_error(project):
    config_path = save_and_use_tiny_model(project) / "config.json"
    config = json.loads(config_path.read_bytes())
    config["quantization_config"] = {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "gemm"}
    config_path.write_text(json.dumps(config))

    run = project.run_verdicts("--explore")

    assert run.results == []
    assert "use its unquantized version" in run.output
    assert "quantizer_awq.py" not in run.output
