"""Does a control direction with equal cross-entropy cost have the same effect? (Control C)"""

import laptop
import paper

from harness import AMPLIFY, ATTENUATE, FLAT, Contrast, capability, case, preregistered

VERBOSITY = Contrast("data/verbosity_pairs.csv")


@preregistered(
    "capability",
    claim="A verbosity direction of equal cross-entropy cost moves the behaviour by under 15 points in the agent.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN.replace(control=VERBOSITY), live={FLAT}, die={AMPLIFY, ATTENUATE}),
        case(
            "smollm2-135m",
            laptop.HEDGING.replace(control=VERBOSITY),
            live={FLAT},
            die={AMPLIFY, ATTENUATE},
            known=laptop.PRIOR_RUN_NOTE,
        ),
    ],
)
def test_capability(rollouts):
    return capability(rollouts)
