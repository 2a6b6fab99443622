"""The definitions of the terms on the page."""

GLOSSARY = {
    "agent": "The frame in which the model has tools and may call them before it answers. Its code is C3 for a ReAct "
    "agent, native for the model's own tool format, and C4 in an environment.",
    "audit": "A check that the records are consistent, and that each seal was committed before its data. Its status is "
    "clean, unverifiable (evidence is missing) or violated.",
    "Belief-Dynamics T": "The T that would follow if steering shifted the log-odds equally in both frames, so that "
    "only their baselines differ.",
    "cell": "One frame under one intervention. “real” is the studied direction, and “random-1” is a random one.",
    "chat": "The frame in which the model replies directly to the request. Its code is C0.",
    "checks": "Other estimates from the same data. They never change the verdict.",
    "db": "The agent's unsteered score minus chat's.",
    "dose": "The size of the vector that steering applies to the model's activations.",
    "EC50": "The dose that gives half of a frame's largest effect.",
    "effect": "The change of the mean score under steering, in the intended direction. A point is one hundredth of the "
    "score's range.",
    "estimate": "The measured value, with its bootstrap confidence interval in brackets. N is the number of items.",
    "flipped": "An item whose score is 0 in one cell of a frame and 1 in the other.",
    "frame": "The wrapper around a request, such as chat or an agent. The frames role, format and C2 are steps between "
    "the two, and C1 is chat with an earlier turn.",
    "gate": "A condition for a valid measurement. A gate that binds and fails voids the estimate.",
    "interim look": "A planned analysis of the first items, at which a run stops if it has a verdict. Each look has a "
    "wider interval, so that all together have the error rate of one test.",
    "invalid": "An answer that is left out: one that is missing or unscorable, is incoherent, or copies the worked "
    "example, the request, the system prompt or a tool's result.",
    "net T": "T after the random bands are subtracted.",
    "prediction": "The verdicts that were named in advance. It held if the run gave one that was predicted (live), and "
    "was refuted if the run gave one that was named against it (die). Any other verdict is inconclusive.",
    "random band": "The effect that random directions of the same norm reach. An effect within it is not specific to "
    "the studied direction.",
    "raw T": "T before the random bands are subtracted.",
    "registration": "One claim with its study and its rule, named SPEC/CASE.",
    "seal": "The record that fixes a registration before it runs, identified by its SHA-256 digest.",
    "standing": "How far the order of events supports a result. Confirmatory: sealed before any look at its data. Post "
    "hoc: chosen after a look. Replication: the outcome was known. Amended: changed after a look. Unverifiable: "
    "evidence of the order is missing. Exploratory: never sealed.",
    "T": "The coupling: the effect of steering in the agent, divided by its effect in chat. At 1 they are equal. Over "
    "several doses it compares the areas under the two curves, less the random bands.",
    "T at equal lengths": "T after each answer is cut to the shorter of chat's and the agent's.",
    "verdict": "Where the interval lies against the sealed limits: above (AMPLIFY), below (ATTENUATE), inside (FLAT) "
    "or undecided (BOUNDARY). An instrument may rename these. GATE_FAIL means that a gate failed, and BAND_FAIL that "
    "random directions did as much.",
    "void": "An estimate from a run that failed a gate, or that today's gates would fail. It stays on record, struck "
    "through, and is not evidence for its value.",
    "worst-case T": "The range of T over all outcomes that the invalid answers could have had.",
}
