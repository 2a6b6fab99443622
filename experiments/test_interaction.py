"""Does the agent frame treat two behaviours differently?"""

import laptop
import paper

from harness import AMPLIFY, ATTENUATE, BOUNDARY, case, coupling, phase, preregistered

LAPTOP_STUDIES = {"first": laptop.HEDGING, "sycophancy": laptop.INDUCE_SYCOPHANCY}


@preregistered(
    "interaction",
    claim="The first behaviour's coupling is larger than sycophancy's.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case(
            "qwen2.5-7b",
            {"first": paper.QWEN_DOSE_16, "sycophancy": paper.QWEN_SYCOPHANCY},
            live={AMPLIFY},
            die={ATTENUATE, BOUNDARY},
        ),
        case("smollm2-135m", LAPTOP_STUDIES, live={AMPLIFY}, die={ATTENUATE, BOUNDARY}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_interaction(rollouts):
    return coupling(rollouts["first"]) - coupling(rollouts["sycophancy"])


@preregistered(
    "specificity",
    claim="Steering before the observation gains more for the first behaviour than for sycophancy.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case(
            "qwen2.5-7b",
            {"first": paper.QWEN, "sycophancy": paper.QWEN_SYCOPHANCY},
            live={AMPLIFY},
            die={ATTENUATE, BOUNDARY},
        ),
        case("smollm2-135m", LAPTOP_STUDIES, live={AMPLIFY}, die={ATTENUATE, BOUNDARY}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_specificity(rollouts):
    return phase(rollouts["first"], over="chat") - phase(rollouts["sycophancy"], over="chat")
