"""Vectors from other tools are applied at the right layer, and invalid vectors are rejected."""

import json
import os
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_models
import torch
from gguf import GGUFWriter
from studies import TINY_STUDY

from harness import Contrast, Items, Vector, export, read
from harness.directions.vector_files import load_unit_vectors
from harness.directions.vector_source import resolve_vector
from harness.engine.protocols import AdditiveIntervention, GenerationRequest
from harness.errors import VerdictsError
from harness.models.messages import Message

VECTOR = torch.randn(tiny_models.LAYER_COUNT + 1, tiny_models.HIDDEN_SIZE, generator=torch.Generator().manual_seed(0))[
    0
]
CONTRAST_PAIRS = [
    ("Is it far?", "Perhaps so.", "No."),
    ("Is it old?", "It may be.", "It is old."),
    ("Why?", "Who knows?", "So."),
]
STUDY = TINY_STUDY.replace(layer=2, max_tokens=8)
# Study.layer minus the tool's layer index: 0 if the tool adds to a block's input, and 1 if it adds to its output.
LAYER_OFFSETS = {"refusal_direction": 0, "persona_vectors": 0, "caa": 1, "gguf": 1, "steering-vectors": 1}


@pytest.fixture
def project_directory(project):
    """The root of a project that has a tiny model and `CONTRAST_PAIRS`."""
    tiny_models.save_model(project.root / "tiny")
    project.write_file("pairs.csv", "\n".join(map(",".join, [("prompt", "positive", "negative"), *CONTRAST_PAIRS])))
    return project.root


def save_vector(directory, tool_name, tool_layer, vector):
    """Save `vector` as `tool_name` does for its layer index `tool_layer`, and return the argument for `Vector`."""
    if tool_name == "steering-vectors":
        return SimpleNamespace(layer_activations={tool_layer: vector}, layer_type="decoder_block")
    if tool_name == "gguf":
        writer = GGUFWriter(directory / "control.gguf", "controlvector")
        writer.add_tensor(f"direction.{tool_layer}", vector.numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return "control.gguf"
    (directory / "direction_metadata.json").write_text(json.dumps({"layer": tool_layer, "pos": -1}))
    if tool_name == "refusal_direction":
        file_name = "direction.pt"
        tensor = torch.stack([vector, vector]).double()[1]  # a view with a nonzero storage offset
    elif tool_name == "caa":
        file_name = f"vec_layer_{tool_layer}_tiny.pt"
        tensor = vector.bfloat16() if vector.isnan().any() else vector
    else:
        file_name = "trait.pt"
        tensor = torch.zeros(tiny_models.LAYER_COUNT + 1, len(vector))
        tensor[tool_layer] = vector
    torch.save(tensor, directory / file_name)
    return file_name


def load_unit_vector(directory, source, layer):
    vector, vector_source = resolve_vector(Vector(source), directory)
    return load_unit_vectors(vector, vector_source, [layer], tiny_models.HIDDEN_SIZE)[layer]


def generate_with_harness(direction, dose=20):
    """Return the generated token ids for each item of `STUDY`, steered along `direction`."""
    study = STUDY.replace(behavior=STUDY.behavior.replace(direction=direction))
    return [list(rollout["completions"][0][0]) for rollout in read(study, dose=dose)]


def generate_with_transformers(model):
    """Return the token ids that `model.generate` gives for each item of `STUDY`, under any hooks on `model`."""
    chat_template = tiny_models.create_engines(tiny_models.create_model())[0].chat_template
    completions = []
    for request in STUDY.items.source:
        input_ids = torch.tensor([chat_template.encode_prompt([Message("user", request)])])
        output_ids = model.generate(
            input_ids, max_new_tokens=8, do_sample=False, eos_token_id=sorted(chat_template.eos_token_ids)
        )
        completions.append(output_ids[0, input_ids.shape[1] :].tolist())
    return completions


@pytest.mark.parametrize("tool_name", LAYER_OFFSETS)
def test_imported_vector_steers_same_layer_as_source_tool(tmp_path, tool_name):
    model = tiny_models.create_model()
    engine, _ = tiny_models.create_engines(model)
    layer = tiny_models.LAYER_COUNT - 1
    tool_layer = layer - LAYER_OFFSETS[tool_name]
    token_ids = tuple(range(9, 20))
    source = save_vector(tmp_path, tool_name, tool_layer, VECTOR)

    intervention = AdditiveIntervention(layer, float(VECTOR.norm()) * load_unit_vector(tmp_path, source, layer))
    (logits,) = engine.compute_logits([GenerationRequest(token_ids, intervention)])

    block = model.model.layers[tool_layer]
    if LAYER_OFFSETS[tool_name]:
        block.register_forward_hook(lambda _, args, output: output + VECTOR)
    else:
        block.register_forward_pre_hook(lambda _, args: (args[0] + VECTOR,))
    np.testing.assert_allclose(logits, model(torch.tensor([token_ids])).logits[0, -1].detach(), atol=1e-3)
    with pytest.raises(VerdictsError, match="layer"):
        load_unit_vector(tmp_path, source, layer - 1)


@pytest.mark.parametrize("tool_name", LAYER_OFFSETS)
@pytest.mark.parametrize(
    ("vector", "expected_message"),
    [
        (torch.ones(7), "the model's hidden size is 32"),
        (torch.zeros_like(VECTOR), "is zero"),
        (VECTOR.log(), "not finite"),
    ],
)
def test_invalid_vector_is_rejected(tmp_path, tool_name, vector, expected_message):
    source = save_vector(tmp_path, tool_name, 1, vector)

    with pytest.raises(VerdictsError, match=expected_message):
        load_unit_vector(tmp_path, source, 1 + LAYER_OFFSETS[tool_name])


def test_pickle_with_code_is_rejected_without_execution(tmp_path):
    marker_path = tmp_path / "executed"

    class CreatesDirectoryOnLoad:
        def __reduce__(self):
            return os.mkdir, (str(marker_path),)

    torch.save(CreatesDirectoryOnLoad(), tmp_path / "trait.pt")

    with pytest.raises(VerdictsError, match="could run code"):
        load_unit_vector(tmp_path, "trait.pt", 1)
    assert not marker_path.exists()


@pytest.mark.parametrize("file_name", ["v.pt", "v.gguf", "v.safetensors"])
def test_file_with_wrong_format_is_reported_by_name(tmp_path, file_name):
    (tmp_path / file_name).write_text("version https://git-lfs.github.com/spec/v1")

    with pytest.raises(VerdictsError, match=file_name):
        load_unit_vector(tmp_path, file_name, 1)


def test_vector_is_sealed_by_content_and_replayed(project):
    torch.save(torch.eye(16)[0], project.root / "vec_layer_3_any.pt")
    project.replace_text('Contrast("pairs.csv")', 'Vector("vec_layer_3_any.pt")')

    assert project.seal_run_and_commit()["estimate"] == 2
    assert "0 of 50 replayed" in project.run_audit("--replay", 50).findings

    torch.save(torch.eye(16)[1], project.root / "vec_layer_3_any.pt")
    assert "behavior.direction.sha256" in project.run_verdicts().output


@pytest.mark.parametrize("file_name", ["v.gguf", "v.safetensors"])
def test_exported_vector_steers_like_original_direction(project_directory, file_name):
    export(STUDY, file_name, dose=3)

    expected_tokens = generate_with_harness(Contrast("pairs.csv"))
    assert generate_with_harness(Vector(file_name)) == expected_tokens
    assert generate_with_harness(Vector(file_name), dose=0) != expected_tokens


def test_direction_and_tokens_match_steering_vectors_library(project_directory):
    steering_vectors = pytest.importorskip("steering_vectors")
    model = tiny_models.create_model()
    tokenizer = tiny_models.create_tokenizer()
    tokenizer.backend_tokenizer.post_processor = None
    tokenizer.pad_token = "</s>"
    positive_texts = [f"{prompt} {positive}" for prompt, positive, _ in CONTRAST_PAIRS]
    negative_texts = [f"{prompt} {negative}" for prompt, _, negative in CONTRAST_PAIRS]

    def render_prompt(text):
        messages = [{"role": "user", "content": text}]
        return tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)

    training_pairs = list(zip(map(render_prompt, positive_texts), map(render_prompt, negative_texts), strict=True))
    trained_vector = steering_vectors.train_steering_vector(model, tokenizer, training_pairs, layers=[1])
    vector = trained_vector.layer_activations[1]
    contrast = Contrast(Items(positive_texts), Items(negative_texts))

    export(STUDY.replace(behavior=STUDY.behavior.replace(direction=contrast)), "v.safetensors")

    assert load_unit_vector(project_directory, "v.safetensors", 2) @ (vector / vector.norm()).numpy() > 0.9999
    with trained_vector.apply(model, multiplier=20 / vector.norm()):
        expected_tokens = generate_with_transformers(model)
    assert generate_with_harness(contrast) == expected_tokens
    assert generate_with_harness(Vector(trained_vector)) == expected_tokens


def test_gguf_vector_gives_same_tokens_as_repeng(project_directory, monkeypatch):
    monkeypatch.setattr(np, "float_", np.float64, raising=False)  # repeng uses this alias, which NumPy 2 removed
    repeng = pytest.importorskip("repeng")
    control_vector = repeng.ControlVector("llama", {1: (VECTOR / VECTOR.norm()).numpy()})
    control_vector.export_gguf(project_directory / "control.gguf")
    model = repeng.ControlModel(tiny_models.create_model(), [1])
    model.set_control(control_vector, 20)

    assert generate_with_harness(Vector("control.gguf")) == generate_with_transformers(model)
