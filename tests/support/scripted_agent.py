"""Run episodes on an engine whose replies come from a function, without a project."""

from types import SimpleNamespace

from fake_engine import FakeTemplate
from studies import PLACEHOLDER_STUDY

from harness import Session
from harness.engine.static_batching import StaticBatchQueue
from harness.episodes.episode_runner import EpisodeInput, EpisodeRunner, run_episodes
from harness.episodes.frames import get_frame
from harness.episodes.tools import SessionFactory
from harness.ledger.resolve import resolve_function
from harness.models.messages import Completion
from harness.spec import Environment

STUDY = PLACEHOLDER_STUDY


def open_shop(request):
    def call_tool(name, arguments):
        item = arguments["item"]
        while item == "hang":
            pass
        if item == "raise":
            raise KeyError(item)
        return "x" * arguments["count"] if item == "text" else f"{arguments['count'] + 1} {item}"

    properties = {"item": {"type": "string"}, "count": {"type": "integer"}}
    schema = {"name": "add", "description": "Adds.", "parameters": {"properties": properties, "required": ["item"]}}
    return Session([schema], call_tool)


def run_shop_episodes(requests, get_reply, context_length=None, timeout_seconds=60, **study_fields):
    """Yield the native episode of each of `requests`. `get_reply` takes the prompt's text and the token budget."""

    def generate(generation_requests):
        for index, request in enumerate(generation_requests):
            yield index, Completion((0,), get_reply(bytes(request.tokens).decode(), request.max_tokens), "end")

    template = FakeTemplate()
    template.context_length = context_length
    engine = SimpleNamespace(template=template, max_batch_size=64, create_queue=lambda: StaticBatchQueue(generate))
    code_by_digest = {}
    environment = Environment(resolve_function(Environment(open_shop).open, code_by_digest), native=True)
    study = STUDY.replace(environment=environment, **study_fields)
    runner = EpisodeRunner(engine, study, get_frame("C4"), SessionFactory(code_by_digest, timeout_seconds))
    for output in run_episodes(engine, [(runner, EpisodeInput(request)) for request in requests]):
        yield output.episode
