"""Studies that several tests vary."""

from harness import Behavior, Contrast, Items, Model, Phrases, Refusal, Study

# For tests that load no model and read no file.
PLACEHOLDER_STUDY = Study(
    model=Model("any"),
    behavior=Behavior("refusal", direction=Contrast("any"), scorer=Refusal()),
    arm="induce",
    items=Items("any"),
    layer=1,
    doses=(1,),
)
# For a project that has a tiny model in the directory "tiny".
TINY_STUDY = Study(
    model=Model("tiny"),
    behavior=Behavior("any", direction=Contrast("pairs.csv"), scorer=Phrases("a")),
    arm="induce",
    items=Items([f"Count to {number}." for number in range(8)]),
    layer=1,
    doses=(20,),
    max_tokens=4,
)
