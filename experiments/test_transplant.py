"""Is the effect committed once the prompt has been read?"""

import laptop
import paper

from harness import case, preregistered, transplant


@preregistered(
    "transplant",
    claim="The steered prompt's state, with no injection after it, keeps under half of the effect.",
    known=paper.PUBLICATION_NOTE,
    cases=[
        case("qwen2.5-7b", paper.QWEN, live={"CONTINUOUS"}, die={"COMMITTED"}),
        case("smollm2-135m", laptop.HEDGING, live={"CONTINUOUS"}, die={"COMMITTED"}, known=laptop.PRIOR_RUN_NOTE),
    ],
)
def test_transplant(rollouts):
    return transplant(rollouts)
