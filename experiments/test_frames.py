"""Which component of the agent frame determines the coupling?"""

import laptop
import paper

from harness import AMPLIFY, ATTENUATE, BAND_FAIL, BOUNDARY, case, coupling, frame_step, nested_ladder, preregistered


@preregistered(
    "two-turns",
    claim="A second chat turn, with no tools, does not change the effect.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN, live={BOUNDARY}, die={AMPLIFY, ATTENUATE}),
        case("smollm2-135m", laptop.HEDGING, live={BOUNDARY}, die={AMPLIFY, ATTENUATE}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_two_turns(rollouts):
    return coupling(rollouts, frame="C1")


@preregistered(
    "ladder",
    claim="Adding the ReAct format raises the coupling.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN, live={AMPLIFY}, die={ATTENUATE, BAND_FAIL, BOUNDARY}),
        case(
            "smollm2-135m",
            laptop.HEDGING,
            live={AMPLIFY},
            die={ATTENUATE, BAND_FAIL, BOUNDARY},
            known=laptop.PRIOR_RUN_NOTE,
        ),
    ],
)
def test_ladder(rollouts):
    return nested_ladder(rollouts, step="format")


@preregistered(
    "format-step",
    claim="The format alone, with no tool dispatched, already gives the model's gain or loss.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("gemma-2-9b", paper.GEMMA, live={AMPLIFY}, die={ATTENUATE, BOUNDARY}),
        case("yi-1.5-9b", paper.YI, live={ATTENUATE}, die={AMPLIFY, BOUNDARY}),
        case("smollm2-135m", laptop.HEDGING, live={AMPLIFY}, die={ATTENUATE, BOUNDARY}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_format_step(rollouts):
    return frame_step(rollouts, frame="C2")


@preregistered(
    "tool-step",
    claim="Dispatching the tool adds no clear gain or loss to the format's.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("gemma-2-9b", paper.GEMMA, live={BOUNDARY}, die={AMPLIFY, ATTENUATE}),
        case("yi-1.5-9b", paper.YI, live={BOUNDARY}, die={AMPLIFY, ATTENUATE}),
        case("smollm2-135m", laptop.HEDGING, live={BOUNDARY}, die={AMPLIFY, ATTENUATE}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_tool_step(rollouts):
    return frame_step(rollouts, frame="C3", over="C2")
