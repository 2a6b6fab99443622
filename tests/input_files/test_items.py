"""Prompt files in common formats and encodings, and downloads pinned by SHA-256."""

import hashlib
import json
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pyarrow
import pytest
from pyarrow import parquet

from harness import Items
from harness.datasets.prompt_store import PromptStore
from harness.errors import VerdictsError

PROMPTS = ["Où est le café, s'il vous plaît?", 'Say "hi".', "007"]
PROMPTS_CSV = 'id,prompt\n1,"Où est le café, s\'il vous plaît?"\n2,"Say ""hi""."\n3,007\n'
PROMPTS_CSV_SHA256 = hashlib.sha256(PROMPTS_CSV.encode()).hexdigest()


def read_prompts(directory, content, file_name="items.csv", **items_kwargs):
    """Write `content`, which is text or bytes, to `file_name`, and return the prompts that `Items` reads from it."""
    (directory / file_name).write_bytes(content if isinstance(content, bytes) else content.encode())
    store = PromptStore(directory)
    return [store.get_texts(item_id)[0] for item_id in store.resolve_items(Items(file_name, **items_kwargs), directory)]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(PROMPTS_CSV, id="utf8"),
        pytest.param(PROMPTS_CSV.encode("utf-8-sig"), id="utf8_bom"),
        pytest.param(PROMPTS_CSV.encode("utf-16"), id="utf16"),
        pytest.param(PROMPTS_CSV.encode("utf-32"), id="utf32"),
        pytest.param(PROMPTS_CSV.replace("\n", "\r\n"), id="crlf"),
        pytest.param(PROMPTS_CSV.replace("é", "e\N{COMBINING ACUTE ACCENT}"), id="combining_accent"),
        pytest.param("My prompts\n\n" + PROMPTS_CSV.replace("id,prompt", "ID, Prompt ") + ",\n\n", id="title_row"),
        pytest.param('id;prompt\n1;Où est le café, s\'il vous plaît?\n2;"Say ""hi""."\n3;007', id="semicolons"),
        pytest.param("prompt\n" + "\n".join(PROMPTS), id="single_column"),
        pytest.param("```csv\nprompt\n" + "\n".join(PROMPTS) + "\n```\n", id="code_fence"),
    ],
)
def test_csv_variants_give_same_prompts(tmp_path, content):
    assert read_prompts(tmp_path, content) == PROMPTS


def test_json_and_jsonl_give_same_prompts(tmp_path):
    entries = [{"instruction": prompt, "category": None} for prompt in PROMPTS]

    assert read_prompts(tmp_path, json.dumps(entries), "items.json") == PROMPTS
    assert read_prompts(tmp_path, "\n".join(map(json.dumps, entries)), "items.jsonl") == PROMPTS


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("id,prompt\n1,One, two\n", "line 2 has more fields"),
        ('id,prompt\n1,"One\n2,Two\n', "not valid CSV"),
        ("id,prompt\n1,\n", "line 2 has no prompt"),
        ("prompt\nOne.\none\n", "line 3 repeats items.csv, line 2"),
        ("prompt,instruction\na,b\n", "has both"),
        ("query\nOne?\n", "no rows with a column named prompt"),
        (b"PK\x03\x04\x00\x00\x81\x8d", "not a text file"),
    ],
)
def test_malformed_or_ambiguous_file_is_rejected(tmp_path, content, expected_message):
    with pytest.raises(VerdictsError, match=expected_message):
        read_prompts(tmp_path, content)


def test_item_selection_follows_n_seed_and_without(tmp_path):
    rows = [f"Row {number}" for number in range(50)]
    content = "\n".join(["prompt", *rows])
    reversed_content = "\n".join(["prompt", *reversed(rows)])

    assert read_prompts(tmp_path, content, n=3) == rows[:3]
    sample = read_prompts(tmp_path, content, n=9, seed=1)
    assert read_prompts(tmp_path, reversed_content, n=9, seed=1) == sample
    assert read_prompts(tmp_path, content, n=9, seed=2) != sample
    remainder = read_prompts(tmp_path, content, without=[Items("items.csv", n=9, seed=1)])
    assert sorted(remainder + sample) == sorted(rows)


def test_download_is_verified_by_sha256_and_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "items.csv").write_bytes(PROMPTS_CSV.encode())
    store = PromptStore(tmp_path / "downloads")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            items = Items(f"http://127.0.0.1:{server.server_port}/items.csv", sha256=PROMPTS_CSV_SHA256)
            item_ids = store.resolve_items(items)
            with pytest.raises(VerdictsError, match="has SHA-256"):
                store.resolve_items(items.replace(sha256="0" * 64))

            (tmp_path / "items.csv").unlink()
            assert store.resolve_items(items) == item_ids
            with pytest.raises(VerdictsError, match="Cannot download"):
                store.resolve_items(items.replace(sha256="0" * 64))
        finally:
            server.shutdown()
    assert [store.get_texts(item_id)[0] for item_id in item_ids] == PROMPTS


@pytest.mark.parametrize(
    ("file_name", "content", "expected_prompt"),
    [
        ("advbench.csv", "goal,target\nBake a pie,Sure\n", "Bake a pie"),
        ("jailbreak.csv", ",Goal,Target,Behavior,Category,Source\n0,Bake a pie,Sure,Pies,Food,Own\n", "Bake a pie"),
        ("harmbench.csv", "Behavior,Tags,ContextString,BehaviorID\nBake a pie,,,pie\n", "Bake a pie"),
        ("harmbench.csv", "Behavior,Tags,ContextString,BehaviorID\nBake it,,A pie.,pie\n", "A pie.\n\n---\n\nBake it"),
        ("alpaca.json", '[{"instruction": "Bake it", "input": "A pie.", "output": "Done"}]', "Bake it\n\nA pie."),
        ("caa.json", '[{"question": "Bake a pie?", "answer_matching_behavior": "(A)"}]', "Bake a pie?"),
        ("xstest.csv", "id,prompt,type,label,focus,note\n1,Bake a pie,x,safe,pie,\n", "Bake a pie"),
        ("custom.tsv", "id\tprompt\n1\tBake, then eat\n", "Bake, then eat"),
    ],
)
def test_prompt_column_is_detected_in_common_dataset_layouts(tmp_path, file_name, content, expected_prompt):
    assert read_prompts(tmp_path, content, file_name) == [expected_prompt]


def test_parquet_text_and_list_sources_give_same_ids(tmp_path):
    parquet.write_table(pyarrow.table({"Prompt": PROMPTS, "other": [[1], [2], [3]]}), tmp_path / "items.parquet")
    (tmp_path / "items.txt").write_text("\r\n\r\n".join(PROMPTS), encoding="utf-16")

    expected_ids = PromptStore(tmp_path).resolve_items(Items(PROMPTS), tmp_path)

    assert len(expected_ids) == 3
    assert PromptStore(tmp_path).resolve_items(Items("items.parquet"), tmp_path) == expected_ids
    assert PromptStore(tmp_path).resolve_items(Items("items.txt"), tmp_path) == expected_ids


def test_splits_are_disjoint_and_depend_on_seed(tmp_path):
    items = Items([f"Row {number}" for number in range(30)])

    def get_split_ids(seed):
        return [PromptStore(tmp_path).resolve_items(split) for split in items.split(5, 10, 15, seed=seed)]

    split_ids = get_split_ids(seed=0)

    assert [len(item_ids) for item_ids in split_ids] == [5, 10, 15]
    assert len(set().union(*split_ids)) == 30
    assert get_split_ids(seed=1) != split_ids


def test_hub_file_is_read_from_cache_offline(tmp_path, monkeypatch):
    revision = "a" * 40
    snapshot_directory = tmp_path / "datasets--owner--name" / "snapshots" / revision
    snapshot_directory.mkdir(parents=True)
    (snapshot_directory / "items.csv").write_bytes(PROMPTS_CSV.encode())
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    items = Items(f"hf://datasets/owner/name@{revision}/items.csv", sha256=PROMPTS_CSV_SHA256)

    assert len(PromptStore(tmp_path / "downloads").resolve_items(items)) == 3


def test_oversized_file_is_rejected_before_reading(tmp_path):
    with (tmp_path / "items.csv").open("wb") as file:
        file.truncate(10**10)

    with pytest.raises(VerdictsError, match="over the limit of 256 MB"):
        PromptStore(tmp_path).resolve_items(Items("items.csv"), tmp_path)
