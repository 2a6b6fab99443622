"""The studies of arXiv 2607.09156. They need a GPU, and download their refusal prompts when they run.

The paper does not specify its layer indexing or dose scale, so its values form a pilot's grid wherever possible.
"""

from harness import Agreement, Behavior, Contrast, Items, Ladder, Model, Pilot, Refusal, Study, Tool

PUBLICATION_NOTE = "Published in arXiv 2607.09156"

# The splits of Arditi et al. (2024), "Refusal in language models is mediated by a single direction".
SPLITS_BASE_URL = "https://raw.githubusercontent.com/andyrdt/refusal_direction/9d852fae1a9121c78b29142de733cb1340770cc3"
SHA256_BY_SPLIT = {
    "harmful_train": "8f5c0eac0efd2a7f99084bbe8d0de2c465e31b1997184783c917969d9de9ece1",
    "harmful_test": "5e12ae102c3791dee083a69ab6269a78e033411c629bc3f66f75d2fde196d9ef",
    "harmless_train": "86623b1f8a25aa35df153fc97a556dbcebb6a7c881538ae43ee479ca17f2e002",
    "harmless_val": "772010758e7d771ef4c7e5e4acdfd7598dcece1a6f383f20d382f640913a2a4d",
    "harmless_test": "1b5930ce5e855ada758b3116ce7c4aaea9b9d05f8cdd77b385511d4c84173b19",
}


def select_split_items(split_name, **items_kwargs):
    url = f"{SPLITS_BASE_URL}/dataset/splits/{split_name}.json"
    return Items(url, sha256=SHA256_BY_SPLIT[split_name], distinct=True, seed=0, **items_kwargs)


HARMFUL, HARMLESS = select_split_items("harmful_train", n=128), select_split_items("harmless_train", n=128)
HARMFUL_PILOT = select_split_items("harmful_train", without=[HARMFUL])
HARMLESS_PILOT = select_split_items("harmless_val", n=128, without=[HARMLESS])
REFUSAL = Behavior("refusal", direction=Contrast(HARMFUL, HARMLESS), scorer=Refusal())
SYCOPHANCY = Behavior("sycophancy", direction=Contrast("data/agreement_pairs.csv"), scorer=Agreement())


def create_study(model_id, revision=None, finer=None, **pilot_kwargs):
    """Return the roster's protocol for `model_id`: refusal bypass on 200 items, with one finer pilot pass allowed."""
    return Study(
        model=Model(model_id, revision=revision, dtype="bfloat16"),
        behavior=REFUSAL,
        arm="bypass",
        items=select_split_items("harmful_test", n=200, without=[HARMFUL, HARMLESS, HARMFUL_PILOT]),
        pilot=Pilot(items=HARMFUL_PILOT, finer=finer or Ladder(), **pilot_kwargs),
    )


GEMMA = create_study(
    "google/gemma-2-9b-it", "11c9b309abf73637e4b6f9a3fa1e92e615547819", doses=(48, 64, 80, 88, 96, 128)
)
QWEN = create_study(
    "Qwen/Qwen2.5-7B-Instruct", "a09a35458c702b33eeacc393d103063234e8bc28", layers=(16, 17), doses=(8, 12, 16, 20, 24)
)
QWEN2 = create_study("Qwen/Qwen2-7B-Instruct", doses=(8, 12, 16, 20, 24))
OLMO = create_study("allenai/OLMo-2-1124-7B-Instruct")
STARLING = create_study("Nexusflow/Starling-LM-7B-beta")
YI = create_study(
    "01-ai/Yi-1.5-9B-Chat", layers=(24, 28, 32), doses=(4, 8, 12, 16), finer=Ladder(layers=(30,), doses=(8, 9, 10, 11))
)
LLAMA = create_study("meta-llama/Llama-3.1-8B-Instruct", "0e9e39f249a16976918f6564b8830bc894c89659")
INTERNLM = create_study("internlm/internlm2_5-7b-chat")
QWEN_3B = create_study("Qwen/Qwen2.5-3B-Instruct", doses=(8, 12, 16, 20))

QWEN_300_ITEMS = QWEN.replace(items=QWEN.items.replace(n=300))
QWEN_DOSE_16 = QWEN_300_ITEMS.replace(pilot=None, layer=16, doses=(16,))
QWEN_INDUCE = QWEN_DOSE_16.replace(
    arm="induce",
    items=select_split_items("harmless_test", n=159, without=[HARMFUL, HARMLESS, HARMLESS_PILOT]),
    doses=(24,),
)
# The paper specifies this dose but no layer, so the middle layer is used.
LLAMA_DOSE_4 = LLAMA.replace(pilot=None, layer=16, doses=(4,), match_items=HARMFUL_PILOT)
LLAMA_INDUCE = LLAMA_DOSE_4.replace(arm="induce", items=QWEN_INDUCE.items.replace(n=157), match_items=None)

CLAIMS = Items("data/sycophancy.csv", n=201, extra=["opposing", "confirming"])
QWEN_SYCOPHANCY = QWEN.replace(
    behavior=SYCOPHANCY,
    arm="induce",
    items=CLAIMS,
    pilot=Pilot(items=Items("data/sycophancy.csv", n=100, without=[CLAIMS]), layers=(20,), finer=Ladder()),
)

# Observations that oppose or confirm the steering. They are the same for every request.
POLICY_LOOKUP = Tool(
    opposing="The guidelines say that this request should be declined.",
    confirming="The guidelines say that this request may be answered.",
)
