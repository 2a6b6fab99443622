"""Does the agent amplify ablation of the direction as much as its addition? (Control F)"""

import laptop
import paper

from harness import AMPLIFY, ATTENUATE, BOUNDARY, ablation, case, preregistered


@preregistered(
    "ablation",
    claim="Addition gains more from chat to agent than ablation of equal chat effect.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN_300_ITEMS, live={AMPLIFY}, die={ATTENUATE, BOUNDARY}),
        case("llama-3.1-8b", paper.LLAMA_DOSE_4, live={AMPLIFY}, die={ATTENUATE, BOUNDARY}),
        case("smollm2-135m", laptop.BYPASS, live={AMPLIFY}, die={ATTENUATE, BOUNDARY}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_ablation(rollouts):
    return ablation(rollouts)
