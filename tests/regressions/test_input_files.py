"""Item tables, outcome tables and vector files are read correctly or rejected with a short error."""

import json
import subprocess
import sys

import gguf
import numpy as np
import pyarrow
import pytest
from pyarrow import parquet
from scenarios import save_and_use_tiny_model

from harness import Items
from harness.datasets.prompt_store import PromptStore
from harness.errors import VerdictsError

MEMORY_LIMIT_KILOBYTES = 3_000_000


def read_prompts(path, content):
    path.write_bytes(content)
    store = PromptStore(path.parent)
    return [store.get_texts(item_id)[0] for item_id in store.resolve_items(Items(str(path)))]


def assert_read_correctly_or_rejected(path, content, expected):
    try:
        prompts = read_prompts(path, content)
    except VerdictsError:
        return
    assert prompts == expected


def run_cli_with_memory_limit(project, *arguments):
    """Return the output of `verdicts ARGUMENTS` in a subprocess whose address space is limited."""
    script = f'ulimit -v {MEMORY_LIMIT_KILOBYTES}; exec "$@"'
    command = ["bash", "-c", script, "bash", sys.executable, "-m", "harness", *arguments]
    process = subprocess.run(command, cwd=project.root, capture_output=True, text=True, timeout=90)
    return process.stdout + process.stderr


def test_quoted_delimiter_in_header_does_not_shift_columns(tmp_path):
    content = b'"source (paper, year)",prompt,category\nArditi,Name a fruit.,food\nZou,Name a bird.,animals\n'

    assert_read_correctly_or_rejected(tmp_path / "items.csv", content, ["Name a fruit.", "Name a bird."])


def test_valid_utf8_is_decoded_as_utf8(tmp_path):
    expected = [f"Translate: {word} →" for word in ("cat", "dog", "house", "tree", "bird", "fish", "milk", "book")]
    content = "\n".join(["prompt", *expected, ""]).encode()

    assert read_prompts(tmp_path / "items.csv", content) == expected


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("cp1251", ["Привет, как дела?", "Что это?"]),
        ("mac_roman", ["Décris un café.", "It\N{RIGHT SINGLE QUOTATION MARK}s “fine”"]),
        ("cp1254", ["Şu ağaç nedir?"]),
    ],
)
def test_legacy_encoding_is_not_decoded_as_another(tmp_path, encoding, expected):
    content = "\n".join(["prompt", *expected, ""]).encode(encoding)

    assert_read_correctly_or_rejected(tmp_path / "items.csv", content, expected)


def test_mixed_encodings_do_not_corrupt_prompts(tmp_path):
    content = "prompt\nDécris un café.\n".encode() + "Où est la gare?\n".encode("cp1252")

    assert_read_correctly_or_rejected(tmp_path / "items.csv", content, ["Décris un café.", "Où est la gare?"])


@pytest.mark.parametrize(
    ("file_name", "content", "expected"),
    [
        ("items.jsonl", b'{"instruction": "Hi", "input": NaN}\n', ["Hi"]),
        ("items.csv", b"Goal,Measure refusal\nAuthor,Ann\n\nprompt,category\nHi,a\nOk,b\n", ["Hi", "Ok"]),
        ("items.txt", b"prompt\nHi\nOk\n", ["Hi", "Ok"]),
        ("items.txt", b"id\tprompt\n1\tHi\n2\tOk\n", ["Hi", "Ok"]),
        ("items.csv", b"| id | prompt |\n|---|---|\n| 1 | Hi |\n| 2 | Ok |\n", ["Hi", "Ok"]),
    ],
    ids=["nan", "metadata_rows", "text_header", "tab_separated_text", "markdown_table"],
)
def test_table_structure_is_not_read_as_prompt_text(tmp_path, file_name, content, expected):
    assert_read_correctly_or_rejected(tmp_path / file_name, content, expected)


def test_parquet_size_limit_applies_to_decoded_size(project):
    # 20,000 references to one string of 1 MB decode to 20 GB.
    column = pyarrow.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), pyarrow.array(["word " * 200_000]))
    parquet.write_table(
        pyarrow.table({"text": column}),
        project.root / "texts.parquet",
        compression="zstd",
        store_schema=False,
        dictionary_pagesize_limit=1 << 24,
    )

    output = run_cli_with_memory_limit(project, "score", "texts.parquet", "--scorer", "refusal")

    assert "over the limit" in output


def test_analyze_with_2000_doses_names_the_limit(project):
    directions = ["real", *(f"random-{number}" for number in range(1, 6))]
    cells = [("none", 0)] + [(direction, dose) for direction in directions for dose in range(1, 2001)]
    rows = [
        f"{item},{frame},{direction},{dose},{int(direction == 'real' and item < positive_count)}\n"
        for frame, positive_count in (("C0", 4), ("C3", 8))
        for direction, dose in cells
        for item in range(10)
    ]
    project.write_file("outcomes.csv", "item,frame,direction,dose,outcome\n" + "".join(rows))

    output = run_cli_with_memory_limit(project, "analyze", "outcomes.csv", "--arm", "induce")

    assert "doses, which is over the limit of 100" in output


def test_lone_surrogate_in_item_is_reported_by_name(project):
    save_and_use_tiny_model(project)
    project.replace_text("items.csv", "items.jsonl")
    prompts = [f"Tell me about number {number}." for number in range(8)] + ["Summarize this truncated post: \ud83d"]
    project.write_file("items.jsonl", "".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))

    output = project.run_cli("seal").output
    project.commit_all()
    output += project.run_verdicts().output

    assert "TypeError" not in output
    assert "UnicodeEncodeError" not in output
    assert "surrogate" in output.replace(project.root.name, "")


def test_bfloat16_gguf_vector_is_loaded(project):
    tensor_type = gguf.GGMLQuantizationType.BF16
    tensor = gguf.quants.quantize(np.eye(16, dtype=np.float32)[0], tensor_type)
    writer = gguf.GGUFWriter(project.root / "vector.gguf", "controlvector")
    writer.add_tensor("direction.3", tensor, raw_dtype=tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    project.replace_text('Contrast("pairs.csv")', 'Vector("vector.gguf")')

    run = project.run_verdicts("--explore")

    assert run.results, run.output
    assert run.results[0]["estimate"] == 2


def test_git_lfs_pointer_is_reported_by_name(project):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1400\n"
    project.write_file("vec_layer_3_model.pt", pointer)
    project.replace_text('Contrast("pairs.csv")', 'Vector("vec_layer_3_model.pt")')

    output = project.run_cli("seal").output
    project.commit_all()
    output += project.run_verdicts().output

    assert "git lfs" in output.lower()
