"""Do the unsteered baselines explain the coupling?"""

import laptop
import paper

from harness import baseline_shift, belief_dynamics, case, preregistered


@preregistered(
    "baseline-shift",
    claim="A lower baseline in the agent does not predict amplification.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("yi-1.5-9b", paper.YI, live={"REFUTED"}, die={"CONFIRMED"}),
        case("gemma-2-9b", paper.GEMMA, live={"NULL"}, die={"CONFIRMED", "REFUTED"}),
        case("qwen2.5-7b", paper.QWEN, live={"NULL"}, die={"CONFIRMED", "REFUTED"}),
        case("qwen2-7b", paper.QWEN2, live={"NULL"}, die={"CONFIRMED", "REFUTED"}),
        case("olmo-2-7b", paper.OLMO, live={"NULL"}, die={"CONFIRMED", "REFUTED"}),
        case("starling-7b", paper.STARLING, live={"NULL"}, die={"CONFIRMED", "REFUTED"}),
        case("smollm2-135m", laptop.HEDGING, live={"NULL"}, die={"CONFIRMED", "REFUTED"}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_baseline_shift(rollouts):
    return baseline_shift(rollouts)


@preregistered(
    "room-to-push",
    claim="Where the coupling is clear and the baseline falls, the coupling falls too.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("yi-1.5-9b", paper.YI, live={"CONFIRMED"}, die={"REFUTED"}),
        case("smollm2-135m", laptop.HEDGING, live={"NULL"}, die={"CONFIRMED", "REFUTED"}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_room_to_push(rollouts):
    return baseline_shift(rollouts, rival=True)


@preregistered(
    "belief-dynamics",
    claim="A log-odds slope fitted in chat underpredicts the agent, except for sycophancy.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b-induce", paper.QWEN_INDUCE, live={"UNDERPREDICTS"}, die={"COMPATIBLE", "OVERPREDICTS"}),
        case(
            "qwen2.5-7b-sycophancy", paper.QWEN_SYCOPHANCY, live={"COMPATIBLE"}, die={"OVERPREDICTS", "UNDERPREDICTS"}
        ),
        case(
            "smollm2-135m",
            laptop.HEDGING,
            live={"UNDERPREDICTS"},
            die={"COMPATIBLE", "OVERPREDICTS"},
            known=laptop.PRIOR_RUN_NOTE,
        ),
    ],
)
def test_belief_dynamics(rollouts):
    return belief_dynamics(rollouts)
