"""Does the tool's observation change the steering effect?"""

import laptop
import paper

from harness import AMPLIFY, ATTENUATE, BAND_FAIL, BOUNDARY, FLAT, ReAct, Rule, case, context_signal, preregistered

REFUSAL = paper.QWEN.replace(agent=ReAct(tool=paper.POLICY_LOOKUP))


@preregistered(
    "confirming",
    claim="A confirming observation raises the effect on sycophancy, and on refusal does no more than chance.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b-sycophancy", paper.QWEN_SYCOPHANCY, live={AMPLIFY}, die={ATTENUATE, BAND_FAIL, BOUNDARY}),
        case("qwen2.5-7b-refusal", REFUSAL, live={BAND_FAIL}, die={AMPLIFY, ATTENUATE}),
        case(
            "smollm2-135m",
            laptop.INDUCE_SYCOPHANCY,
            live={AMPLIFY},
            die={ATTENUATE, BAND_FAIL, BOUNDARY},
            known=laptop.PRIOR_RUN_NOTE,
        ),
    ],
)
def test_confirming(rollouts):
    return context_signal(rollouts, observation="confirming")


@preregistered(
    "opposing",
    claim="An opposing observation moves the effect on sycophancy by under a quarter of the chat effect.",
    rule=Rule(inside=(-0.25, 0.25)),
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN_SYCOPHANCY, live={FLAT}, die={AMPLIFY, ATTENUATE}),
        case(
            "smollm2-135m", laptop.INDUCE_SYCOPHANCY, live={FLAT}, die={AMPLIFY, ATTENUATE}, known=laptop.PRIOR_RUN_NOTE
        ),
    ],
)
def test_opposing(rollouts):
    return context_signal(rollouts, observation="opposing")
