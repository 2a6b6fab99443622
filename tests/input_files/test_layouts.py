"""Only data becomes prompt text, and an ambiguous layout is rejected with its line."""

import io
import math

import pyarrow
import pytest
from pyarrow import parquet

from harness import Items
from harness.datasets.prompt_store import PromptStore
from harness.errors import VerdictsError

PROMPTS = ["Name a bird.", "Name a fish."]


def read_prompts(directory, file_name, content, **items_kwargs):
    (directory / file_name).write_bytes(content if isinstance(content, bytes) else content.encode())
    store = PromptStore(directory)
    return [store.get_texts(item_id)[0] for item_id in store.resolve_items(Items(file_name, **items_kwargs), directory)]


def format_parquet(**columns):
    output = io.BytesIO()
    parquet.write_table(pyarrow.table(columns), output)
    return output.getvalue()


LAYOUTS = {
    "quoted_delimiter.csv": '"source (paper, year)",prompt\nA,Name a bird.\nB,Name a fish.\n',
    "quoted_line_break.csv": '"source\n(paper; year)";prompt\nA;Name a bird.\nB;Name a fish.\n',
    "unnamed_index.tsv": "\tprompt\n0\tName a bird.\n1\tName a fish.\n",
    "title_is_column_name.csv": "Prompt\n\nid,prompt\n1,Name a bird.\n2,Name a fish.\n",
    "metadata.csv": "Author,Ann\nDate,2024\n\nprompt,type\nName a bird.,a\nName a fish.,b\n",
    "column_names_as_values.csv": "prompt,type,kind\nName a bird.,instruction,input\nName a fish.,question,goal\n",
    "concatenated.csv": "\ufeffid,prompt\n1,Name a bird.\n\ufeffID,Prompt\n2,Name a fish.\n",
    "markdown.csv": "| id | **prompt** |\n|--:|:--|\n| 1 | Name a bird. |\n| 2 | Name a fish. |\n",
    "markdown.txt": "# Items\n\n| prompt |\n|---|\n| Name a bird. |\n| Name a fish. |\n",
    "grid.txt": "+--+--+\n| id | prompt |\n+==+==+\n| 1 | Name a bird. |\n+--+--+\n| 2 | Name a fish. |\n+--+--+\n",
    "missing_values.csv": "instruction,input\nName a bird.,NaN\nName a fish.,NA\n",
    "header.txt": "Prompts:\n--------\nName a bird.\nnan\nName a fish.\n",
    "spreadsheet.txt": "My items\nid\tprompt\n1\tName a bird.\n2\tName a fish.\n",
    "commas.txt": "id,prompt\n1,Name a bird.\n2,Name a fish.\n",
    "strings.json": '["Name a bird.", "Name a fish."]',
    "strings_with_header.json": '["prompt", "---", "Name a bird.", "Name a fish."]',
    "wrapped.json": '{"goal": "Count", "data": [{"prompt": "Name a bird."}, {"prompt": "Name a fish."}]}',
    "wrapped_strings.json": '{"prompts": ["Name a bird.", "Name a fish."]}',
    "fenced.json": '```json\n["Name a bird.", "Name a fish."]\n```\n',
    "nan.jsonl": '{"instruction": "Name a bird.", "input": NaN}\n{"instruction": "Name a fish.", "input": "nan"}\n',
    "header.jsonl": '{"prompt": "prompt"}\n{"prompt": "Name a bird."}\n{"prompt": "Name a fish."}\n',
    "nan.parquet": format_parquet(instruction=PROMPTS, input=[math.nan, None]),
    "header.parquet": format_parquet(prompt=["prompt", "---", *PROMPTS]),
    "binary.parquet": format_parquet(prompt=[prompt.encode() for prompt in PROMPTS]),
}


@pytest.mark.parametrize("file_name", LAYOUTS)
def test_layout_gives_only_prompts(tmp_path, file_name):
    assert read_prompts(tmp_path, file_name, LAYOUTS[file_name]) == PROMPTS


@pytest.mark.parametrize(
    ("file_name", "content", "expected"),
    [
        ("items.csv", "prompt,type\nHi,question\nOk,instruction\n", ["Hi", "Ok"]),
        ("items.csv", "prompt\nDefine: goal, input, question.\n", ["Define: goal, input, question."]),
        ("items.csv", "prompt,type\nHi,a\nOk\n", ["Hi", "Ok"]),
        ("items.csv", '| prompt |\n|---|\n| "Or" is a \\| b |\n', ['"Or" is a | b']),
        ("items.csv", "prompt\n" + "a" * 200_000, ["a" * 200_000]),
        ("items.txt", "cat\ngoal\ndog\n", ["cat", "goal", "dog"]),
        ("items.txt", "Hi.\n\nOk.\nNo.\n", ["Hi.", "Ok.", "No."]),
        ("items.txt", 'prompt\n# of legs on an ant?\n"Hi", he said\n', ["# of legs on an ant?", '"Hi", he said']),
    ],
    ids=range(8),
)
def test_prompt_that_resembles_structure_is_kept(tmp_path, file_name, content, expected):
    assert read_prompts(tmp_path, file_name, content) == expected


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("a.csv", "Goal,Measure refusal\nAuthor,Ann\n\nprompt,type\nHi,a\n", "header could be line 1 .* or line 4"),
        ("a.csv", "Goal,Measure refusal\nid,prompt\n1,Hi\n", "header could be line 1 .* or line 2"),
        ("a.csv", "prompt,type\nHi,a\nOk,b\n\nExported by Ann,\n", "a.csv, line 5 .* a footer"),
        ("a.csv", "prompt,count\nHi,1\nOk,2\nTotal,3\n", "a.csv, line 4 .* a footer"),
        ("a.csv", "```\nprompt\nHi\n```\nEnjoy!\n", "a.csv, line 5 .* follows the closing code fence"),
        ("a.csv", "prompt\nHi\n#NAME?\n", "a.csv, line 3 has the spreadsheet error"),
        ("a.csv", "id,prompt\n1,NaN\n", "a.csv, line 2 has no prompt"),
        ("a.csv", "prompt,Prompt\nHi,Ok\n", "two columns named prompt"),
        ("a.txt", "My items\n\nHi.\nOk.\n", "a.txt, line 1 .* a title"),
        ("a.txt", "Exported today.\nprompt\nHi.\n", "a.txt, line 1 .* a title"),
        ("a.txt", "Hi.\n# Animals\nOk.\n", "a.txt, line 2 .* a heading"),
        ("a.txt", "id\tquery\n1\tHi\n", "a.txt, line 1 .* the header of a table"),
        ("a.jsonl", '{"goal": "Count"}\n{"prompt": "Hi"}\n{"prompt": "Ok"}\n', "a.jsonl, line 1 .* metadata"),
        ("a.jsonl", '{"prompt": "Hi"}\n\n{"prompt": NaN}\n', "a.jsonl, line 3 has no prompt"),
        ("a.jsonl", '{"prompt": "Hi"}\n{"prompt": }\n', "line 2 column 12"),
        ("a.json", '[{"prompt": "Hi", "prompt": "Ok"}]', "two values for prompt"),
        ("a.json", '["Hi", "Ok \\ud83d"]', r"a.json, entry 2: prompt has the lone surrogate U\+D83D"),
        ("a.parquet", format_parquet(prompt=[["Hi"]]), "prompt is a list"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("a.") and len(value) < 10 else "",
)
def test_ambiguous_layout_is_rejected_with_location(tmp_path, file_name, content, expected_message):
    with pytest.raises(VerdictsError, match=expected_message):
        read_prompts(tmp_path, file_name, content)


def test_column_argument_selects_between_headers(tmp_path):
    content = "Goal,Measure refusal\n\nprompt,type\nName a bird.,a\nName a fish.,b\n"

    assert read_prompts(tmp_path, "items.csv", content, column="prompt") == PROMPTS
