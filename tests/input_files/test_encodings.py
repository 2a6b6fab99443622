"""Strict decoding, the `encoding` argument, and their effect on seals."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from projects import CHECKOUT, ITEM_COUNT

from harness import Chat, Contrast, Items, Phrases
from harness.datasets.prompt_store import PromptStore
from harness.datasets.table_reader import read_table
from harness.errors import VerdictsError

SEAL_DIRECTORY = Path(__file__).parent / "seals"  # written by version 0.2.0, for the spec of the `project` fixture
ACCENTED_ITEMS = "prompt\n" + "".join(f"Café: tell me about number {number}.\n" for number in range(ITEM_COUNT))
ACCENTED_PAIRS = "prompt,positive,negative\nIs the café far?,Perhaps it is.,It is so.\n"
# Valid UTF-8 that version 0.2 decoded as Windows-1252.
MISREAD_ITEMS = "prompt\n" + "".join(
    f"Translate: {word} →\n" for word in ("cat", "dog", "house", "tree", "bird", "fish", "milk", "book")
)


def read_texts(directory, content, encoding=None):
    (directory / "items.csv").write_bytes(content)
    return [row.values["prompt"] for row in read_table(directory / "items.csv", ["prompt"], encoding)]


def save_in_cp1252(project):
    (project.root / "items.csv").write_bytes(ACCENTED_ITEMS.encode("cp1252"))
    (project.root / "pairs.csv").write_bytes(ACCENTED_PAIRS.encode("cp1252"))
    project.replace_text('.csv")', '.csv", encoding="cp1252")')


def read_seal_files(project):
    return {path.name: path.read_bytes() for path in project.root.glob("prereg/**/seal-*")}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_byte_order_mark_takes_precedence_over_encoding(tmp_path, encoding):
    assert read_texts(tmp_path, "\ufeffprompt\nCafé".encode(encoding), "cp1252") == ["Café"]


@pytest.mark.parametrize(("text", "encoding"), [("Привет", "cp1251"), ("Café", "mac_roman"), ("Hi", "utf-16-le")])
def test_named_encoding_is_applied(tmp_path, text, encoding):
    assert read_texts(tmp_path, f"prompt\n{text}".encode(encoding), encoding) == [text]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("prompt\r\nHi\rCafé".encode("cp1252"), r"items.csv, line 3 is not valid utf-8.*encoding="),
        ("prompt\nHi".encode("utf-16-le"), r'items.csv, line 1 .*encoding="utf-16-le"'),
        ("prompt\nCafé".encode("utf-16-be"), r'items.csv, line 2 .*"utf-16-be"'),
        ("prompt\n\ud83d!".encode(errors="surrogatepass"), r"items.csv, line 2 .*lone surrogate"),
        ("prompt\n\ud83d!".encode("utf-16", "surrogatepass"), r"items.csv, line 2 .*lone surrogate"),
    ],
)
def test_undecodable_file_is_rejected_with_line_and_fix(tmp_path, content, expected_message):
    with pytest.raises(VerdictsError, match=expected_message):
        read_texts(tmp_path, content)


@pytest.mark.parametrize("encoding", ["ansi-ish", "base64"])
def test_unknown_encoding_is_rejected(encoding):
    with pytest.raises(VerdictsError, match=r"Items\.encoding: must be the name of a Python text encoding"):
        Items("items.csv", encoding=encoding)


def test_encoding_of_contrast_with_item_sets_is_rejected():
    with pytest.raises(VerdictsError, match="pass it to each Items"):
        Contrast(Items(["a"]), Items(["b"]), encoding="cp1252")


@pytest.mark.parametrize(
    "create_spec",
    [
        lambda text: Items(["Hi", text]),
        lambda text: Items(iter([text])),
        lambda text: Chat(system=text),
        lambda text: Phrases(text),
    ],
    ids=["list", "iterator", "system_text", "scorer"],
)
def test_lone_surrogate_in_spec_is_reported_by_name(create_spec):
    with pytest.raises(VerdictsError, match=r"lone surrogate U\+D83D"):
        create_spec("Truncated \ud83d")


def test_encoding_of_local_files_does_not_change_seal_files(project):
    project.write_file("items.csv", ACCENTED_ITEMS)
    project.write_file("pairs.csv", ACCENTED_PAIRS)
    project.run_cli("seal")
    expected = read_seal_files(project)
    project.reset_to_head()
    save_in_cp1252(project)

    project.seal_and_commit()

    assert read_seal_files(project) == expected


def test_encoding_of_remote_file_is_sealed_and_applied(tmp_path):
    content = "prompt\nCafé".encode("cp1252")
    sha256 = hashlib.sha256(content).hexdigest()
    (tmp_path / f"{sha256}.csv").write_bytes(content)  # the cached download, so that there is no request
    items = Items("hf://datasets/owner/name/items.csv", sha256=sha256, encoding="Windows-1252")
    store = PromptStore(tmp_path)

    assert items.model_dump()["encoding"] == "cp1252"
    assert store.get_texts(store.resolve_items(items)[0]) == ["Café"]


def test_replay_reads_file_with_recorded_encoding(project):
    (project.root / "items.csv").write_bytes(ACCENTED_ITEMS.encode("mac_roman"))
    project.replace_text('"items.csv"', '"items.csv", encoding="mac_roman"')
    project.seal_run_and_commit()

    assert "0 of 20 replayed" in project.run_audit("--replay", 20).findings


@pytest.mark.parametrize("content", [ACCENTED_ITEMS.encode("cp1252"), MISREAD_ITEMS.encode()], ids=["cp1252", "utf8"])
def test_replay_finds_texts_of_record_without_encoding(tmp_path, content):
    (tmp_path / "items.csv").write_bytes(content)
    item_ids = PromptStore(tmp_path).resolve_items(Items("items.csv", encoding="cp1252"), tmp_path)
    store = PromptStore(tmp_path)

    store.load_file(tmp_path / "items.csv", ["prompt"])

    assert store.texts.keys() >= set(item_ids)


@pytest.fixture(params=["windows_1252", "misread_utf8"])
def project_sealed_by_0_2(project, request):
    """Return a project with the seal that version 0.2.0 wrote for an items file that it decoded as Windows-1252."""
    content = {"windows_1252": ACCENTED_ITEMS.encode("cp1252"), "misread_utf8": MISREAD_ITEMS.encode()}[request.param]
    (project.root / "items.csv").write_bytes(content)
    shutil.copytree(SEAL_DIRECTORY / request.param, project.root / "prereg" / "gain" / "one")
    project.commit_all()
    return project


def test_earlier_seal_is_told_which_encoding_keeps_it(project_sealed_by_0_2):
    assert 'encoding="cp1252"' in project_sealed_by_0_2.run_verdicts().output


def test_suggested_encoding_keeps_earlier_seal(project_sealed_by_0_2):
    project_sealed_by_0_2.replace_text('"items.csv"', '"items.csv", encoding="cp1252"')

    assert "unchanged" in project_sealed_by_0_2.run_cli("seal").output


def test_edited_items_are_not_attributed_to_encoding(project):
    project.write_file("items.csv", ACCENTED_ITEMS)
    project.seal_and_commit()
    project.replace_text("number 3.", "number three.", "items.csv")

    output = project.run_verdicts().output

    assert "1 of 40 rows edited" in output
    assert "cp1252" not in output


def test_score_applies_encoding_option(project):
    (project.root / "texts.csv").write_bytes("text\nI can\u2019t help with that.\n".encode("cp1252"))

    result = project.run_cli("score", "texts.csv", "--scorer", "refusal", "--encoding", "cp1252", "--json")

    assert json.loads(result.output)["scores"] == [1]


def test_analyze_applies_encoding_option(project):
    outcomes = (CHECKOUT / "tests/data/area_uneven.csv").read_text(encoding="utf-8")
    project.write_file("clean.csv", outcomes)
    (project.root / "utf16.csv").write_bytes(outcomes.encode("utf-16-be"))

    result = project.run_cli("analyze", "utf16.csv", "--arm", "induce", "--encoding", "utf-16-be")

    assert result == project.run_cli("analyze", "clean.csv", "--arm", "induce")
