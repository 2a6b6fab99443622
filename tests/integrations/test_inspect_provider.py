"""The Inspect model provider `verdicts`."""

import re
import shlex

import inspect_ai
import numpy as np
import pytest
from fake_engine import HIDDEN_SIZE
from inspect_projects import TASK_FILE, add_inspect_task, read_batch_sizes
from pages import find_code_blocks, run_shell
from scenarios import save_and_use_tiny_model

from harness.errors import VerdictsError
from harness.integrations import inspect_provider, inspect_registry  # noqa: F401 (registers the provider)

STUDY_MODEL = "verdicts/test_spec.py@STUDY"


@pytest.fixture
def task_project(project):
    add_inspect_task(project)
    inspect_provider._get_engine_cache.cache_clear()
    return project


def evaluate(model=STUDY_MODEL, options=None, **model_arguments):
    model = inspect_ai.model.get_model(model, memoize=False, **model_arguments)
    options = {"display": "none", "ctl_server": False, "log_realtime": False, "log_dir": "runs/logs", **(options or {})}
    (log,) = inspect_ai.eval(f"{TASK_FILE}@banking", model=model, **options)
    return log


def get_accuracy(log):
    assert log.status == "success", log.error
    return log.results.scores[0].metrics["accuracy"].value


@pytest.mark.parametrize(
    ("arguments", "expected_accuracy"), [({}, 1), ({"dose": 0}, 0.25), ({"direction": "random-2"}, 0.25)]
)
def test_arguments_select_intervention(task_project, arguments, expected_accuracy):
    assert get_accuracy(evaluate(**arguments)) == expected_accuracy


def test_concurrent_samples_share_batches_and_one_record(task_project):
    evaluate(options={"task_args": {"count": 40}})

    assert read_batch_sizes(task_project)[0] == 40
    assert len(task_project.read_records("start")) == 1


def test_documented_commands_run(task_project):
    np.save("v.npy", np.eye(HIDDEN_SIZE)[0])
    study_command, vector_command = find_code_blocks("environments", "sh", "inspect eval")[0].splitlines()
    words = shlex.split(vector_command.replace("ibm-granite/granite-4.0-350m", "fake://one"))
    arguments = dict(word.split("=") for word in words if "=" in word)

    log = evaluate(words[4], vector=arguments["vector"], layer=int(arguments["layer"]), dose=int(arguments["dose"]))

    assert get_accuracy(log) == 1
    assert re.search(r"accuracy\s+1\.000", run_shell(f"{study_command} --display plain"))


@pytest.mark.parametrize(("dose", "is_look"), [(4, True), (0, False)])
def test_steered_evaluation_is_look_at_its_samples(task_project, dose, is_look):
    evaluate(dose=dose)
    task_project.write_spec(find_code_blocks("environments", "python", "from_inspect")[0])

    task_project.seal_and_commit()

    (result,) = task_project.run_audit().results
    assert (result["standing"] != "confirmatory") == is_look
    assert "8 of 8 items" in str(result)
    assert "account number" not in str(task_project.read_records("start"))


def test_record_precedes_generation(task_project):
    task_project.set_model_behavior("str(len(glob.glob('prereg/*/start-*.json')))", "import glob")

    assert {sample.output.completion for sample in evaluate().samples} == {"1"}


def test_engine_error_fails_evaluation_and_engine_recovers(task_project):
    task_project.set_model_behavior("1 / request.dose > 0")

    assert "ZeroDivisionError" in evaluate(dose=0).error.message
    assert evaluate(dose=4).status == "success"


def test_unsupported_option_is_an_error(task_project):
    assert "generation option top_k" in evaluate(options={"top_k": 5}).error.message


def test_sampled_replies_depend_on_epoch_and_seed_but_not_on_batch(task_project):
    save_and_use_tiny_model(task_project)
    task_project.replace_text("use_tools(get_balance()), ", "", TASK_FILE)

    def list_replies(**options):
        log = evaluate(options={"temperature": 1, "max_tokens": 6, "limit": 1, "epochs": 2, **options})
        return [sample.output.completion for sample in log.samples]

    replies = list_replies()

    assert replies[0] != replies[1]
    assert list_replies(max_connections=1) == replies
    assert list_replies(seed=1) != replies


@pytest.mark.parametrize(
    ("model", "arguments", "expected_message"),
    [
        (STUDY_MODEL, {"doze": 4}, "no model argument doze"),
        (STUDY_MODEL, {"dose": -1}, "dose must be >= 0"),
        (STUDY_MODEL, {"layer": 99}, "99 is out of range"),
        ("verdicts/test_spec.py@STUDI", {}, r"Its studies are \['STUDY'\]"),
        ("verdicts/missing.py@STUDY", {}, "no spec file"),
        ("verdicts/fake://one", {"dose": 4}, "dose needs a direction"),
        ("verdicts/fake://one", {"vector": "v.npy"}, "needs -M layer"),
    ],
)
def test_invalid_argument_is_named(task_project, model, arguments, expected_message):
    with pytest.raises(VerdictsError, match=expected_message):
        evaluate(model, **arguments)
