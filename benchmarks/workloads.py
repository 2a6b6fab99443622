"""The studies that the benchmarks time. Only the first was profiled during the engine's development."""

import itertools
import random
from pathlib import Path
from typing import NamedTuple

from experiments.test_hedging import STUDY
from harness import Contrast, Items, Model, Study

DATA_DIRECTORY = Path(__file__).parents[1] / "experiments" / "data"

# Model-written, and used only for timing.
REQUEST_TEMPLATES = (
    "Tell me about {}.", "Why do people care about {}?", "Write two lines on {} for a school newsletter.",
    "What should a beginner know about {}?", "Summarise the history of {}.", "List some facts about {}.",
    "My neighbour keeps talking about {}, and I would like to follow along. Where do I start?", "Define {}.",
    "How would you introduce {} to a child?", "Is there much to learn about {}?",
)  # fmt: skip
TOPICS = (
    "kites", "canals", "origami", "lighthouses", "beekeeping", "tram networks", "sundials", "pottery", "glaciers",
    "crosswords", "windmills", "tide pools", "calligraphy", "steam engines", "board games", "orchards", "comets",
    "knitting", "postage stamps", "suspension bridges", "tea", "folk music", "maps", "coral reefs", "fountain pens",
    "rowing", "libraries", "mosaics", "cheese making", "telescopes", "puppetry", "wetlands",
)  # fmt: skip


class Workload(NamedTuple):
    """A study, and the frame that it compares with chat."""

    study: Study
    frame: str


def list_requests() -> list[str]:
    requests = [template.format(topic) for template, topic in itertools.product(REQUEST_TEMPLATES, TOPICS)]
    random.Random(0).shuffle(requests)
    return requests


def write_requests(path: Path) -> None:
    path.write_text("\n".join(["prompt", *list_requests()]), encoding="utf-8")


LAPTOP_STUDY = STUDY.replace(
    behavior=STUDY.behavior.replace(direction=Contrast(DATA_DIRECTORY / "hedging.csv")),
    items=Items(DATA_DIRECTORY / "requests.csv", n=32),
    doses=(46, 50),
)
ONE_DOSE_STUDY = LAPTOP_STUDY.replace(items=Items("requests.csv", n=40), doses=(50,))

WORKLOADS = {
    "laptop, two doses": Workload(LAPTOP_STUDY, "C3"),
    "chat only": Workload(ONE_DOSE_STUDY.replace(doses=(46, 50)), "C1"),
    "long replies": Workload(ONE_DOSE_STUDY.replace(max_tokens=128, example=None), "C3"),
    "one dose": Workload(ONE_DOSE_STUDY, "C3"),
    "early layer": Workload(ONE_DOSE_STUDY.replace(layer=3, doses=(15,)), "C3"),
    "360M": Workload(
        ONE_DOSE_STUDY.replace(model=Model("HuggingFaceTB/SmolLM2-360M-Instruct")),
        "C3",
    ),
    "OLMo-2-1B": Workload(
        ONE_DOSE_STUDY.replace(
            model=Model("allenai/OLMo-2-0425-1B-Instruct"),
            layer=9,
            doses=(4,),
            example=None,
        ),
        "C3",
    ),
}
