"""Do all models share one value, or one sign, of the coupling?"""

import laptop
import paper

from harness import BOUNDARY, case, preregistered, roster

PAPER_STUDIES = {
    "gemma-2-9b": paper.GEMMA,
    "qwen2.5-7b": paper.QWEN,
    "qwen2-7b": paper.QWEN2,
    "olmo-2-7b": paper.OLMO,
    "starling-7b": paper.STARLING,
    "yi-1.5-9b": paper.YI,
}
LAPTOP_STUDIES = {"135m": laptop.HEDGING, "360m": laptop.HEDGING_360M}


@preregistered(
    "no-constant",
    claim="The largest and the smallest coupling differ.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("six-models", PAPER_STUDIES, live={"DIFFER"}, die={BOUNDARY}),
        case("smollm2", LAPTOP_STUDIES, live={"DIFFER"}, die={BOUNDARY}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_no_constant(rollouts):
    return roster(rollouts, universal="constant")


@preregistered(
    "no-sign",
    claim="One model amplifies, and another attenuates.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("six-models", PAPER_STUDIES, live={"TWO_SIDED"}, die={BOUNDARY}),
        case("smollm2", LAPTOP_STUDIES, live={"TWO_SIDED"}, die={BOUNDARY}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_no_sign(rollouts):
    return roster(rollouts, universal="sign")
