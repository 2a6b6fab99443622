"""Vector files of each data type, and Git LFS pointers in place of any input file."""

import gguf
import numpy as np
import pytest
import torch

from harness import Items, Vector
from harness.datasets.outcome_reader import read_outcomes
from harness.datasets.prompt_store import PromptStore
from harness.directions.vector_files import load_unit_vectors
from harness.directions.vector_source import resolve_vector
from harness.errors import VerdictsError

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1400\n"
VALUES = np.linspace(-1, 2, 32, dtype=np.float32)


def load_vector(path):
    return load_unit_vectors(*resolve_vector(Vector(path), path.parent), [4], len(VALUES))[4]


def load_items(path):
    return PromptStore(path.parent).resolve_items(Items(path))


def load_pairs(path):
    return PromptStore(path.parent).resolve_pairs(path)


@pytest.mark.parametrize("type_name", ["F32", "F16", "BF16", "Q8_0"])
def test_gguf_vector_of_each_type_gives_its_direction(tmp_path, type_name):
    tensor_type = gguf.GGMLQuantizationType[type_name]
    writer = gguf.GGUFWriter(tmp_path / "vector.gguf", "controlvector")
    writer.add_tensor("direction.3", gguf.quantize(VALUES, tensor_type), raw_dtype=tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    np.testing.assert_allclose(load_vector(tmp_path / "vector.gguf"), VALUES / np.linalg.norm(VALUES), atol=2e-3)


def test_size_limit_applies_to_expanded_tensor(tmp_path):
    torch.save(torch.ones(1).expand(10**5, 10**5), tmp_path / "trait.pt")

    with pytest.raises(VerdictsError, match="over the limit of 256 MB"):
        load_vector(tmp_path / "trait.pt")


@pytest.mark.parametrize(
    ("load", "file_name"),
    [
        (load_items, "items.txt"),
        (load_items, "items.jsonl"),
        (load_items, "items.parquet"),
        (load_pairs, "pairs.csv"),
        (read_outcomes, "outcomes.csv"),
        (load_vector, "vector.gguf"),
        (load_vector, "vector.safetensors"),
        (load_vector, "direction.pt"),
    ],
)
def test_git_lfs_pointer_is_reported_by_name(tmp_path, load, file_name):
    (tmp_path / file_name).write_text(LFS_POINTER)

    with pytest.raises(VerdictsError, match=f"{file_name} is a Git LFS pointer"):
        load(tmp_path / file_name)
