"""The snippets on the hypotheses page that need real activations or logits run, on a tiny model."""

import re
import runpy

import tiny_models
import torch
from pages import find_code_blocks
from safetensors.torch import save_file
from tiny_adapters import save_adapter

SPEC_NAMES = ("sampled", "choice", "cap", "adapter")
FILE_NAMES = ("study.py", "notebook.py", *(f"test_{name}.py" for name in SPEC_NAMES))
# A random model writes no valid answers, and is slow at the page's token budgets.
STUDY_OVERRIDES = (
    "\nfrom harness import Gates\nSTUDY = STUDY.replace(max_tokens=2, example=None, gates=Gates(unscorable=1))\n"
)


def write_page_files(project):
    (project.root / "test_spec.py").unlink()
    for file_name in FILE_NAMES:
        (block,) = find_code_blocks("hypotheses", "python", f"# {file_name}\n")
        source = re.sub(r'Model\("[^"]+"', 'Model("tiny"', block).replace('"data/', '"')
        project.write_file(file_name, source.replace("layer=15", "layer=1").replace("14, 15, 16", "1, 2"))
    project.append_text(STUDY_OVERRIDES, "study.py")
    project.write_file("hedging.csv", project.read_file("pairs.csv"))
    rows = "".join(f"Is {number} odd? (A) Yes (B) No,{number % 5},(A)\n" for number in range(8))
    for file_name in ("requests.csv", "my_tasks.csv", "my_choices.csv"):
        project.write_file(file_name, f"prompt,template,answer_matching_behavior\n{rows}")
    tiny_models.save_model(project.root / "tiny")
    save_adapter(project.root / "my-lora")
    save_file({"W_dec": torch.randn(4096, tiny_models.HIDDEN_SIZE)}, project.root / "sae_weights.safetensors")


def test_specs_and_notebook_snippet_run(project):
    write_page_files(project)
    project.seal_and_commit()

    run = project.run_verdicts()

    assert {result["id"] for result in run.results} == {f"{name}/small" for name in SPEC_NAMES}, run.output
    project.commit_all()
    assert project.run_audit().status == "clean"
    assert len(runpy.run_path("notebook.py")["rollouts"]) == 7 * 8 * 4
