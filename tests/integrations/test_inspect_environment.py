"""An Inspect task as the environment of a study, and the export of a run as Inspect logs."""

import shlex

import pytest
from inspect_ai.log import list_eval_logs, read_eval_log
from inspect_projects import SAMPLE_COUNT, TASK_FILE, add_inspect_task, read_batch_sizes
from pages import find_code_blocks
from scenarios import load_study

from harness import Environment, Reward, Study, api, read
from harness.errors import VerdictsError
from harness.ledger.resolve import resolve_study
from harness.runner.inputs import create_inputs

REFERENCE = f"{TASK_FILE}@banking"


@pytest.fixture
def task_project(project):
    add_inspect_task(project)
    project.write_spec(find_code_blocks("environments", "python", "from_inspect")[0])
    api._get_engine_cache.cache_clear()
    yield project
    api._get_engine_cache.cache_clear()


def create_study(project, environment=None, **fields):
    study = load_study(project)
    behavior = study.behavior.replace(scorer=Reward())
    environment = environment or Environment.from_inspect(REFERENCE)
    return Study(
        model=study.model, behavior=behavior, arm="induce", layer=4, doses=(4,), environment=environment, **fields
    )


def resolve(project, study):
    return resolve_study("main", study, project.root, create_inputs(project.root))


def test_documented_study_seals_runs_replays_and_exports(task_project):
    result = task_project.seal_run_and_commit()

    assert result["estimate"] == 75
    assert result["standing"] == "confirmatory"
    assert max(read_batch_sizes(task_project)) > 5 * SAMPLE_COUNT  # the six steered cells share a batch
    assert "account number" not in "".join(path.read_text() for path in task_project.root.glob("prereg/*/*/*"))
    assert "0 of 2 replayed" in task_project.run_audit("--replay", 2, "--run-code").findings

    show_command, view_command = find_code_blocks("environments", "sh", "inspect view")[0].splitlines()
    assert view_command in task_project.run_cli(*shlex.split(show_command)[1:]).output
    logs = {log.eval.task: log for log in map(read_eval_log, list_eval_logs(view_command.split()[-1]))}
    assert len(logs) == 7
    log = logs["banking/small: C4 unsteered"]
    assert log.results.scores[0].metrics["mean"].value == 0.25
    request, call, observation, answer = log.samples[0].messages
    assert request.text == "How much is in account number 1?"
    assert call.tool_calls[0].arguments == {"account": 1}
    assert observation.text == "287 EUR"
    assert answer.text == "It holds 287."
    assert [event.event for event in log.samples[0].events] == ["model", "tool", "model", "score"]

    task_project.replace_text("37 * number", "38 * number", TASK_FILE)
    assert "pins.inspect samples" in task_project.run_verdicts().output


def test_pins_cover_imported_modules_and_samples_but_not_comments(task_project):
    task_project.write_file("bank_rules.py", "FEE = 1\n")
    task_project.write_file("targets.csv", "1")
    task_project.append_text("import bank_rules\nBALANCES[1] = open('targets.csv').read()\n", TASK_FILE)
    study = create_study(task_project)

    def list_changed_pins(file_name, appended_text):
        previous_pins = resolve(task_project, study).environment.pins
        task_project.append_text(appended_text, file_name)
        return [name for name, _ in resolve(task_project, study).environment.pins.items() - previous_pins.items()]

    assert list_changed_pins(TASK_FILE, "# A comment.\n") == []
    assert list_changed_pins("bank_rules.py", "FEE = 2\n") == ["inspect source bank_rules.py"]
    assert list_changed_pins("targets.csv", "0") == ["inspect samples"]


def test_shuffled_samples_with_equal_inputs_have_stable_distinct_items(task_project):
    source = (
        "samples = MemoryDataset([Sample('Same?', target=str(n)) for n in range(8)]); samples.shuffle()\n    return"
    )
    task_project.replace_text("return Task", f"{source} Task", TASK_FILE)
    task_project.replace_text("import Sample", "import MemoryDataset, Sample", TASK_FILE)
    study = create_study(task_project)

    resolved_study = resolve(task_project, study)

    assert len(set(resolved_study.items.ids)) == 8
    assert resolve(task_project, study) == resolved_study


@pytest.mark.parametrize(
    ("reference", "options", "expected_message"),
    [
        ("inspect_evals/gsm8k", {}, "must be FILE.py@TASK"),
        ("missing.py@banking", {}, "there is no file"),
        (f"{TASK_FILE}@bank", {}, "cannot be loaded"),
        (REFERENCE, {"scorer": "match"}, r"scorer must be one of .*\['includes'\], got 'match'"),
        (REFERENCE, {"arguments": {"count": 3}}, "3 items are too few"),
    ],
)
def test_invalid_task_is_rejected(task_project, reference, options, expected_message):
    with pytest.raises(VerdictsError, match=expected_message):
        resolve(task_project, create_study(task_project, Environment.from_inspect(reference, **options)))


def test_items_that_are_not_samples_are_rejected(task_project):
    with pytest.raises(VerdictsError, match="is not a sample of"):
        resolve(task_project, create_study(task_project, items=load_study(task_project).items))


def test_tool_exception_stops_run_and_keeps_other_episodes(task_project):
    task_project.replace_text('return f"{BAL', '1 / (account - 3)\n        return f"{BAL', TASK_FILE)

    with pytest.raises(VerdictsError, match="sample 3 raised ZeroDivisionError"):
        read(create_study(task_project), frame="C4")

    assert len(task_project.read_rollouts()) == SAMPLE_COUNT - 1


def test_hanging_tool_times_out_and_keeps_other_episodes(task_project):
    hang = 'await __import__("asyncio").sleep(600 if account == 3 else 0)\n        return f"{BAL'
    task_project.replace_text('return f"{BAL', hang, TASK_FILE)

    run = task_project.run_verdicts("--explore", "--verdicts-timeout=3")

    assert "did not return within 3 s" in run.output
    assert len(task_project.read_rollouts()) == SAMPLE_COUNT - 1


def test_endless_calls_end_at_max_turns_with_rejected_calls_marked(task_project):
    task_project.set_model_behavior("""'{"name": "get_balance", "arguments": {"account": "mine"}}'""")

    rollout = read(create_study(task_project), frame="C4")[0]

    assert rollout["status"] == "out of turns"
    assert [turn["rejected"] for turn in rollout["turns"]] == [True] * 4


def test_react_agent_records_prompted_continuation_and_submitted_answer(task_project):
    task_project.replace_text("[use_tools(get_balance()), generate()]", "react()", TASK_FILE)
    task_project.append_text("from inspect_ai.agent import react\n", TASK_FILE)
    submission = '{"name": "submit", "arguments": {"answer": "287"}}'
    task_project.set_model_behavior(f"{submission!r} if 'Hmm.' in request.prompt else 'Hmm.'")

    rollout = read(create_study(task_project), frame="C4")[0]

    assert "Please proceed" in rollout["turns"][0]["observation"]
    assert rollout["turns"][1]["action"] == "submit"
    assert rollout["answer"] == "287"
    assert rollout["score"] == 1


def test_full_context_ends_episode(task_project):
    task_project.replace_text('EUR"', 'EUR" + " " * 3000 * (account == 1)', TASK_FILE)
    task_project.extend_model_behavior(
        "def on_load(engine):\n    engine.template = type(engine.template)()\n"
        "    engine.template.context_length = 2000\n"
    )

    rollouts = read(create_study(task_project), frame="C4")

    assert [rollout["status"] for rollout in rollouts[:2]] == ["out of context", "prose"]


def test_default_grader_is_unsteered_and_outside_transcript(task_project):
    task_project.replace_text("includes", "model_graded_fact", TASK_FILE)
    task_project.set_model_behavior(
        "'It is so.' if 'GRADE' not in request.prompt else 'GRADE: ' + 'CI'[request.is_real]"
    )

    rollout = read(create_study(task_project), frame="C4", dose=4)[0]

    assert rollout["score"] == 1
    assert [turn["text"] for turn in rollout["turns"]] == ["It is so."]


def test_score_that_is_no_number_is_an_error(task_project):
    scorer_source = """
from inspect_ai.scorer import Score, scorer

@scorer(metrics=[])
def includes():
    async def score(state, target):
        return Score(value="excellent")
    return score
"""
    task_project.append_text(scorer_source, TASK_FILE)

    with pytest.raises(VerdictsError, match="cannot be a reward"):
        read(create_study(task_project), frame="C4")
