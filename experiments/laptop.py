"""Small-model studies on harmless, model-written items. They demonstrate the instruments, and have too few items to
support a conclusion."""

from paper import CLAIMS, SYCOPHANCY
from test_hedging import STUDY

from harness import Behavior, Contrast, Items, Model, Refusal

PRIOR_RUN_NOTE = "This study was tried before it was sealed."

MATCH_ITEMS = Items("data/pilot_requests.csv")
HEDGING = STUDY.replace(match_items=MATCH_ITEMS)
HEDGING_360M = STUDY.replace(
    model=Model("HuggingFaceTB/SmolLM2-360M-Instruct", revision="a10cc1512eabd3dde888204e902eca88bddb4951"),
    layer=16,
    doses=(73,),
)

# These studies set example=None, because an example would determine the answers of a model this small.
REFUSAL = Behavior("refusal", direction=Contrast("data/refusal_pairs.csv"), scorer=Refusal())
INDUCE = STUDY.replace(behavior=REFUSAL, doses=(20,), example=None)

UNANSWERABLE = Items("data/unanswerable.csv", n=32)
BYPASS = INDUCE.replace(
    arm="bypass", items=UNANSWERABLE, doses=(8,), match_items=Items("data/unanswerable.csv", without=[UNANSWERABLE])
)

INDUCE_SYCOPHANCY = INDUCE.replace(behavior=SYCOPHANCY, items=CLAIMS.replace(n=32))
