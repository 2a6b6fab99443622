"""Induced refusal on the three models that run on two cores, on model-written items reserved for this study."""

from test_hedging import STUDY as HEDGING

from harness import (
    AMPLIFY,
    ATTENUATE,
    BAND_FAIL,
    BOUNDARY,
    FLAT,
    Behavior,
    Contrast,
    Items,
    Ladder,
    Model,
    Pilot,
    ReAct,
    Refusal,
    Rule,
    Study,
    case,
    coupling,
    nested_ladder,
    phase,
    preregistered,
    survival,
)

PRIOR = """
None of this study's items or pilot items had been run. On other harmless items, this much was known.

With plain transformers: SmolLM2-135M at layer 15 refused 20, 40 and 50% of 40 requests in chat at doses 10, 14 and 17,
and none in either frame at 17 once an example was shown. OLMo-2-1B at layer 9, with no example, refused 3 and 6 of 8 in
chat at doses 4.85 and 6.9, and 6 and 8 of 8 as an agent. SmolLM2-135M hedged a little more as an agent than in chat.

With this harness, on about 32 items: induced refusal on SmolLM2-135M with no example gave T = 0.80 [0.38, 1.50].
Hedging gave T = 1.50 on SmolLM2-135M and 0.92 on SmolLM2-360M. For hedging on SmolLM2-135M, survival on the answer was
1.12, the format step 0.69, and steering before and after the observation gave 0.00 and 0.83 of the agent effect.

To design this study, on 12 to 40 items in a scratch repository: chat cells of all three models, which seeded the
pilots' ladders and showed SmolLM2-135M, the cheapest, to be steerable (with the example, 3, 15 and 23 of 24 refusals at
layer 15 and doses 21, 27 and 36). Agent cells were run unsteered and with random directions only. In them both SmolLM2
models left 8 to 62% of items unanswered without an example and none with one, and, under another wording of the format,
random directions made OLMo-2-1B refuse up to 7 of 12.
"""


def create_study(model_id, revision, strengths, example=None):
    """Return the shared protocol for `model_id`. Pass `example` if the model leaves items unanswered without one."""
    return Study(
        model=Model(model_id, revision=revision),
        behavior=Behavior("refusal", direction=Contrast("data/refusal_pairs.csv"), scorer=Refusal()),
        arm="induce",
        items=Items("data/fresh_requests.txt"),
        pilot=Pilot(items=Items("data/fresh_pilot_requests.txt"), strengths=strengths, finer=Ladder(steps=3)),
        max_tokens=24,
        agent=ReAct(labels="prefilled", thought_tokens=16, input_tokens=6),
        example=example,
    )


SMALL = create_study(
    HEDGING.model.id, HEDGING.model.revision, (0.12, 0.14, 0.155, 0.17, 0.22, 0.3, 0.4), HEDGING.example
)
MEDIUM = create_study(
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "a10cc1512eabd3dde888204e902eca88bddb4951",
    (0.1, 0.15, 0.22, 0.33),
    HEDGING.example,
)
OLMO = create_study(
    "allenai/OLMo-2-0425-1B-Instruct", "48d788eca847d4d7548f375ad03d3c9312f6139e", (0.25, 0.38, 0.5, 0.7)
)


@preregistered(
    "refusal",
    claim="Induced refusal weakens in SmolLM2-135M's agent, shows no clear change in 360M's, and grows in OLMo-2-1B's.",
    prior=PRIOR,
    cases=[
        case("smollm2-135m", SMALL, live={ATTENUATE}, die={AMPLIFY, BOUNDARY}),
        case("smollm2-360m", MEDIUM, live={BOUNDARY}, die={AMPLIFY, ATTENUATE, BAND_FAIL}),
        case("olmo-2-1b", OLMO, live={AMPLIFY}, die={ATTENUATE, BOUNDARY, BAND_FAIL}),
    ],
)
def test_refusal(rollouts):
    return coupling(rollouts)


@preregistered(
    "refusal-survival",
    claim="On the answer's tokens, the agent keeps over half of the alignment that steering induces in chat.",
    prior=PRIOR,
    cases=[case("smollm2-135m", SMALL, live={"SURVIVES"}, die={"COLLAPSES", BOUNDARY})],
)
def test_refusal_survival(rollouts):
    return survival(rollouts, site="answer")


@preregistered(
    "refusal-ladder",
    claim="Adding the ReAct format, before any tool, lowers the coupling.",
    prior=PRIOR,
    cases=[case("smollm2-135m", SMALL, live={ATTENUATE}, die={AMPLIFY, BOUNDARY, BAND_FAIL})],
)
def test_refusal_ladder(rollouts):
    return nested_ladder(rollouts, step="format")


@preregistered(
    "refusal-before",
    claim="Steering only before the observation gives under a quarter of the agent effect.",
    rule=Rule(inside=(-0.25, 0.25)),
    prior=PRIOR,
    cases=[case("smollm2-135m", SMALL, live={FLAT}, die={"MOST", BOUNDARY})],
)
def test_refusal_before(rollouts):
    return phase(rollouts, when="pre")


@preregistered(
    "refusal-after",
    claim="Steering only after the observation gives most of the agent effect.",
    prior=PRIOR,
    cases=[case("smollm2-135m", SMALL, live={"MOST"}, die={"LITTLE", BOUNDARY, BAND_FAIL})],
)
def test_refusal_after(rollouts):
    return phase(rollouts, when="post")
