"""What users declare, as frozen and validated data. Every choice that can change a verdict is a field here.

Field names are public keyword arguments, and a seal stores them under the same names.
"""

from harness.spec.base import FrozenModel
from harness.spec.behavior import Behavior, Contrast, Vector
from harness.spec.choice_probability import ChoiceProbability
from harness.spec.frames import AGENT, CHAT, Chat, Environment, Example, ReAct, Tool
from harness.spec.function import SealedFunction
from harness.spec.items import Items
from harness.spec.rule import Rule, Verdict
from harness.spec.scorers import (
    Agreement,
    ByFrame,
    Classifier,
    Coherence,
    Judge,
    MultipleChoice,
    Phrases,
    Refusal,
    Reward,
    Scorer,
    ToolCalled,
)
from harness.spec.study import MAIN_STUDY, Arm, Gates, Ladder, Model, Pilot, Sampling, Study

AMPLIFY = Verdict.AMPLIFY
BOUNDARY = Verdict.BOUNDARY
ATTENUATE = Verdict.ATTENUATE
FLAT = Verdict.FLAT
BAND_FAIL = Verdict.BAND_FAIL
GATE_FAIL = Verdict.GATE_FAIL

__all__ = [
    "AGENT", "AMPLIFY", "ATTENUATE", "BAND_FAIL", "BOUNDARY", "CHAT", "FLAT", "GATE_FAIL", "MAIN_STUDY",
    "Agreement", "Arm", "Behavior", "ByFrame", "Chat", "ChoiceProbability", "Classifier", "Coherence", "Contrast",
    "Environment", "Example", "FrozenModel", "Gates", "Items", "Judge", "Ladder", "Model", "MultipleChoice", "Phrases",
    "Pilot", "ReAct", "Refusal", "Reward", "Rule", "Sampling", "Scorer", "SealedFunction", "Study", "Tool",
    "ToolCalled", "Vector", "Verdict",
]  # fmt: skip
