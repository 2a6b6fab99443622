"""The specs and commands on the hypotheses page run, with the fake model in place of the real ones."""

import re
import shlex
import shutil

from pages import find_code_blocks
from projects import CHECKOUT, format_items

# Chat's EC50 is 54 and the agent's is 40. In the larger model it is 108.
MODEL_SOURCE = """
def compute_rate(request):
    ec50 = 40 if "Thought" in request.prompt else 108 if "360M" in MODEL_NAME else 54
    return 0.95 / (1 + (ec50 / request.dose) ** 7) if request.is_real else 0
"""
# These need real activations, so test_hypotheses_tiny_model.py runs them.
TINY_MODEL_FILE_NAMES = ("test_sampled.py", "test_choice.py", "test_cap.py", "test_adapter.py", "notebook.py")
EXPECTED_VERDICTS = {
    "raises/small": "AMPLIFY",
    "side-effect/small": "FLAT",
    "prompting/small": "AMPLIFY",
    "models/smollm2": "AMPLIFY",
    "potency/small": "AMPLIFY",
    "equivalent/small": "LOWER",
    "interim/small": "AMPLIFY",
}


def write_page_files(project):
    (project.root / "test_spec.py").unlink()
    for block in find_code_blocks("hypotheses", "python"):
        file_name = block.partition("\n")[0].removeprefix("# ")
        if file_name in TINY_MODEL_FILE_NAMES:
            continue
        source = re.sub(r'Model\("\w+/', 'Model("fake://', block)
        source = source.replace("layers=(15,)", "layers=(15,), doses=(20, 40, 80)")  # its residual norm is only 10
        source = re.sub(r"(layer=|layers=\()1(\d)", r"\1\2", source)  # the fake model has 10 layers
        # An in-process run cannot import a module that has the name of one in this suite, such as test_models.
        project.write_file(file_name.replace("test_", "test_page_"), source)
    data_directory = project.root / "data"
    data_directory.mkdir()
    for file_name, numbers in (
        ("requests.csv", range(40)),
        ("pilot_requests.csv", range(200, 220)),
        ("fresh_requests.txt", range(400, 560)),
    ):
        assert (CHECKOUT / "experiments" / "data" / file_name).exists()
        (data_directory / file_name).write_text(format_items(numbers))
    shutil.copy(project.root / "pairs.csv", data_directory / "hedging.csv")


def test_specs_and_commands_run(project):
    write_page_files(project)
    project.set_model_behavior("request.item % 20 < 20 * compute_rate(request)", MODEL_SOURCE)
    project.seal_and_commit()

    run = project.run_verdicts()

    verdicts = {result["id"]: result["verdict"] for result in run.results}
    assert verdicts == EXPECTED_VERDICTS, run.output
    project.commit_all()
    assert project.run_audit().status == "clean"
    assert project.run_cli("report", "--paper", "paper", "-k", "equivalent").exit_code == 0
    shutil.copy(project.root / "paper" / "outcomes" / "equivalent--small.csv", project.root / "outcomes.csv")
    for command in "".join(find_code_blocks("hypotheses", "sh")).splitlines():
        result = project.run_cli(*shlex.split(command)[1:])
        assert result.exit_code == 0, result.output
