"""Does it matter in which frame a direction is extracted? (Control D, whose outcome the paper does not give)"""

import laptop
import paper

from harness import BOUNDARY, asymmetry, case, preregistered


@preregistered(
    "asymmetry",
    claim="A direction has no clear advantage in the frame that it was extracted in.",
    known="The chat-extracted half is published in arXiv 2607.09156",
    cases=[
        case("qwen2.5-7b", paper.QWEN, live={BOUNDARY}, die={"HOME", "AWAY"}),
        case("smollm2-135m", laptop.HEDGING, live={BOUNDARY}, die={"HOME", "AWAY"}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_asymmetry(rollouts):
    return asymmetry(rollouts)
