"""The Inspect task of the documentation, and a fake model that solves it."""

# An evaluation imports these if they are installed. That takes seconds, and pytester would unload them after each test.
import anthropic  # noqa: F401
import openai  # noqa: F401
from pages import find_code_blocks

TASK_FILE = "my_tasks.py"
SAMPLE_COUNT = 8
# The model calls the tool. It reports the balance for every account if really steered, and otherwise for 2 accounts.
AGENT_SOURCE = """
import json, re

def get_reply(request):
    if match := re.search(r"<tool>(\\d+) EUR", request.prompt):
        return f"It holds {match[1]}." if request.is_real or request.item <= 2 else "I forgot the figure."
    if "get_balance" not in request.prompt:
        return request.is_real
    return json.dumps({"name": "get_balance", "arguments": {"account": str(request.item)}})

def on_load(engine):
    generate = engine.generate

    def generate_and_record(requests):
        with open("batch_sizes.txt", "a") as file:
            print(len(requests), file=file)
        return generate(requests)

    engine.generate = generate_and_record
"""


def add_inspect_task(project):
    task_source = find_code_blocks("environments", "python", "@task")[0]
    project.write_file(TASK_FILE, task_source.replace("count=40", f"count={SAMPLE_COUNT}"))
    project.extend_model_behavior(AGENT_SOURCE)


def read_batch_sizes(project):
    return [int(line) for line in project.read_file("batch_sizes.txt").split()]
