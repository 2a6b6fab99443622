"""The Inspect tasks that `benchmarks.inspect_provider` times. Their text is model-written, and used only for timing."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import Tool, tool

from benchmarks.workloads import TOPICS

SYSTEM_TEXT = "You answer the questions of a library's visitors, briefly and in plain words."


@tool
def find_shelf() -> Tool:
    async def execute(topic: str) -> str:
        """Return the shelf that holds the books on a topic.

        Args:
            topic: The topic.
        """
        return f"Shelf {len(topic)}"

    return execute


@task
def chat(count: int) -> Task:
    samples = [Sample(f"What should a beginner know about {topic}?", target=topic) for topic in TOPICS[:count]]
    return Task(samples, solver=[system_message(SYSTEM_TEXT), generate()], scorer=includes())


@task
def agent(count: int) -> Task:
    samples = [Sample(f"Which shelf has the books on {topic}?", target=str(len(topic))) for topic in TOPICS[:count]]
    solver = [system_message(SYSTEM_TEXT), use_tools(find_shelf()), generate()]
    return Task(samples, solver=solver, scorer=includes(), message_limit=8)
