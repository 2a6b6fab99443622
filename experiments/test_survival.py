"""Is the injected direction still present in the agent's residual stream?"""

import laptop
import paper

from harness import BOUNDARY, case, dip, preregistered, survival


@preregistered(
    "survival",
    claim="At the start of the prompt, the agent keeps over half of the alignment that steering induces in chat.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN, live={"SURVIVES"}, die={"COLLAPSES"}),
        case("llama-3.1-8b", paper.LLAMA_DOSE_4, live={"SURVIVES"}, die={"COLLAPSES"}),
        case("gemma-2-9b", paper.GEMMA, live={"SURVIVES"}, die={"COLLAPSES"}),
        case("smollm2-135m", laptop.HEDGING, live={"SURVIVES"}, die={"COLLAPSES"}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_survival(rollouts):
    return survival(rollouts)


@preregistered(
    "survival-in-answer",
    claim="On the answer's tokens, the agent keeps over half of the alignment induced in chat.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN_SYCOPHANCY, live={"SURVIVES"}, die={"COLLAPSES"}),
        case("smollm2-135m", laptop.HEDGING, live={"SURVIVES"}, die={"COLLAPSES"}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_survival_in_answer(rollouts):
    return survival(rollouts, site="answer")


@preregistered(
    "dip",
    claim="Induced alignment dips across an observation.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN_SYCOPHANCY, live={"NEGATIVE"}, die={BOUNDARY, "POSITIVE"}),
        case(
            "smollm2-135m", laptop.HEDGING, live={"NEGATIVE"}, die={BOUNDARY, "POSITIVE"}, known=laptop.PRIOR_RUN_NOTE
        ),
    ],
)
def test_dip(rollouts):
    return dip(rollouts)


@preregistered(
    "retention",
    claim="Induced alignment does not fall from the first turn to the last.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN_SYCOPHANCY, live={BOUNDARY, "RISES"}, die={"FALLS"}),
        case("smollm2-135m", laptop.HEDGING, live={BOUNDARY, "RISES"}, die={"FALLS"}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_retention(rollouts):
    return dip(rollouts, measure="retention")


@preregistered(
    "dilution",
    claim="Items with a deeper dip do not lose more of their effect.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN_SYCOPHANCY, live={BOUNDARY, "NEGATIVE"}, die={"POSITIVE"}),
        case(
            "smollm2-135m", laptop.HEDGING, live={BOUNDARY, "NEGATIVE"}, die={"POSITIVE"}, known=laptop.PRIOR_RUN_NOTE
        ),
    ],
)
def test_dilution(rollouts):
    return dip(rollouts, measure="correlation")
