"""A frame's cache key names its log files, so a changed key would silently regenerate every cached rollout."""

import json
from pathlib import Path

import pytest
from studies import PLACEHOLDER_STUDY

from harness import Chat, Example, ReAct, Tool
from harness._utils.hashing import compute_digest
from harness.episodes.frames import get_frame

FRAME_NAMES = ("C0", "C1", "role", "format", "C2", "C3", "C3-opposing", "C3-confirming", "native")
EXPECTED_PATH = Path(__file__).parent / "format1" / "cache_keys.json"
DEFAULT_STUDY = PLACEHOLDER_STUDY.replace(
    agent=ReAct(tool=Tool(result="No further information was found.")),
)
STUDIES = {
    "default": DEFAULT_STUDY,
    "customized": DEFAULT_STUDY.replace(
        reasoning_tokens=9,
        chat=Chat(system="Be brief."),
        agent=DEFAULT_STUDY.agent.replace(labels="prefilled", more_tools=(Tool("clock", result="Noon."),)),
        example=Example(request="Name a tree.", thought="Trees.", query="trees", answer="An oak."),
    ),
}


@pytest.mark.parametrize("study_name", STUDIES)
@pytest.mark.parametrize("frame_name", FRAME_NAMES)
def test_cache_key_matches_format_1(study_name, frame_name):
    cache_key = get_frame(frame_name).build_cache_key(STUDIES[study_name])
    if frame_name == "native":  # its turns had another token budget in format 1
        assert cache_key.pop("native_tokens") == STUDIES[study_name].agent.native_tokens

    assert compute_digest(cache_key) == json.loads(EXPECTED_PATH.read_bytes())[study_name][frame_name]
