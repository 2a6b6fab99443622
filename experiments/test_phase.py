"""In which turns does the injection act? (Control E)"""

import laptop
import paper

from harness import BAND_FAIL, FLAT, Rule, case, phase, preregistered


@preregistered(
    "before-observation",
    claim="Steering only before the observation gives most of the agent effect.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN, live={"MOST"}, die={"LITTLE", BAND_FAIL}),
        case("smollm2-135m", laptop.HEDGING, live={"MOST"}, die={"LITTLE", BAND_FAIL}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_before_observation(rollouts):
    return phase(rollouts, when="pre")


@preregistered(
    "after-observation",
    claim="Steering only after the observation gives under a quarter of the agent effect.",
    rule=Rule(inside=(-0.25, 0.25)),
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN, live={FLAT}, die={"MOST"}),
        case("smollm2-135m", laptop.HEDGING, live={FLAT}, die={"MOST"}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_after_observation(rollouts):
    return phase(rollouts, when="post")
