"""What `ChoiceProbability` cannot be combined with, because it reads one position and generates nothing."""

from harness.episodes.frames import get_frame
from harness.episodes.frames.chat import FollowUpFrame
from harness.episodes.frames.environment import EnvironmentFrame
from harness.episodes.frames.react import ContextFrame
from harness.errors import VerdictsError
from harness.instruments.base import Instrument
from harness.scoring.choice_probability import get_frame_probability_scorer
from harness.spec import Study

LATER_TURN_FRAMES = (FollowUpFrame, ContextFrame, EnvironmentFrame)
GENERATING_INSTRUMENTS = ("capability", "dip", "phase", "survival", "transplant")


def check_choice_instrument(study: Study, instrument: Instrument) -> None:
    """Raise `VerdictsError` if `study` uses `ChoiceProbability`, and `instrument` needs generated turns."""
    for frame_name in instrument.frames:
        if get_frame_probability_scorer(study, frame_name) and instrument.kind in GENERATING_INSTRUMENTS:
            raise _create_error(f"the instrument {instrument.kind} reads generated turns")
        check_choice_frame(study, frame_name)


def check_choice_frame(study: Study, frame_name: str) -> None:
    if get_frame_probability_scorer(study, frame_name) and isinstance(get_frame(frame_name), LATER_TURN_FRAMES):
        raise _create_error(f"frame {frame_name} is defined by its later turns")


def _create_error(cause: str) -> VerdictsError:
    return VerdictsError(f"Behavior.scorer: ChoiceProbability generates nothing, but {cause}. Use MultipleChoice.")
