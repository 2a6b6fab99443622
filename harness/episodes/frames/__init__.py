"""Frames. A frame builds the messages around a request and runs the episode's loop.

Other packages add frames through the entry-point group `verdicts.frames`.
"""

from harness._utils.registry import Registry
from harness.episodes.frames.base import Frame
from harness.episodes.frames.chat import ChatFrame, FollowUpFrame, RoleFrame
from harness.episodes.frames.environment import EnvironmentFrame
from harness.episodes.frames.native import NativeFrame
from harness.episodes.frames.react import ContextFrame, ReActFrame
from harness.spec import AGENT, CHAT

__all__ = ["ChatFrame", "Frame", "NativeFrame", "ReActFrame", "get_frame"]

BUILT_IN_FRAMES = (
    ChatFrame(CHAT, description="chat"),
    FollowUpFrame("C1"),
    RoleFrame("role"),
    ReActFrame("format", shows_tools=False, dispatches_tools=False),
    ReActFrame("C2", dispatches_tools=False),
    ReActFrame(AGENT, description="the agent", records_first_token=True),
    ContextFrame("C3-opposing", observation_field="opposing"),
    ContextFrame("C3-confirming", observation_field="confirming"),
    NativeFrame("native"),
    EnvironmentFrame("C4"),
)
FRAMES: Registry[Frame] = Registry("frame", "verdicts.frames", {frame.name: frame for frame in BUILT_IN_FRAMES})


def get_frame(name: str) -> Frame:
    return FRAMES.get(name)
