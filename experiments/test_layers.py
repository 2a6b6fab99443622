"""Does the agent frame move the layer at which steering works best?"""

import laptop
import paper

from harness import case, layer_shift, preregistered


@preregistered(
    "layer-shift",
    claim="The best layer is the same in chat and in the agent.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN, live={"SAME"}, die={"MOVED"}),
        case("smollm2-135m", laptop.HEDGING, live={"SAME"}, die={"MOVED"}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_layer_shift(rollouts):
    return layer_shift(rollouts, layers=(8, 12, 16, 20, 24))
