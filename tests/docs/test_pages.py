"""The documentation's snippets run, and the links, names and options that it mentions exist."""

import os
import re
import shutil
import signal
import time
from importlib.util import find_spec

import pytest
from pages import PAGE_PATHS, find_code_blocks, read_page, run_shell, start_shell
from projects import AMPLIFYING_REPLY, ROLLOUT_COUNT, format_spec

import harness

OPTION_PATTERN = r"(?<!\w)--[a-z][\w-]+"
PAGES_WITH_OTHER_COMMANDS = ("scale", "benchmarks", "environments")


@pytest.fixture
def sealed_project(project):
    """A sealed project with its spec in `experiments/`, where the snippets expect it."""
    (project.root / "experiments").mkdir()
    for file_name in ("test_spec.py", "items.csv", "pairs.csv"):
        shutil.move(file_name, "experiments")
    project.seal_and_commit()
    return project


@pytest.mark.parametrize("page_name", PAGE_PATHS)
def test_relative_links_resolve(page_name):
    for file_name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read_page(page_name)):
        target_path = PAGE_PATHS[page_name].parent / file_name if file_name else PAGE_PATHS[page_name]
        assert target_path.exists(), file_name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target_path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_reference_lists_all_public_names():
    names_table = read_page("reference").partition("| For |")[2].partition("## pytest")[0]

    assert sorted(re.findall(r"`(\w+)`", names_table)) == sorted(harness.__all__)


def test_documentation_names_every_command_and_option(project):
    commands = re.findall(r"(?m)^    (\w+)\s", run_shell("verdicts --help"))
    assert set(re.findall(r"`verdicts (\w+)", read_page("reference"))) == set(commands)

    plugin_help = " ".join(re.findall(r"--(?:verdicts|explore)\S*", project.run_pytest("--help").output))
    command_help = "".join(run_shell(f"verdicts {command} --help") for command in commands)
    actual_options = set(re.findall(OPTION_PATTERN, plugin_help + command_help)) - {"--help"}
    documentation = "".join(read_page(name) for name in PAGE_PATHS if name not in PAGES_WITH_OTHER_COMMANDS)
    documentation = re.sub(r"`python -m benchmarks[^`]*`", "", documentation)
    assert set(re.findall(OPTION_PATTERN, documentation)) - {"--junitxml"} == actual_options


def test_two_study_snippet_runs(project):
    project.write_spec(find_code_blocks("specs", "python", "positions")[0])
    project.set_model_behavior(
        "request.is_real and request.item < (32 if request.is_agent and request.span.start == 0 else 16)"
    )

    result = project.seal_run_and_commit()

    assert result["verdict"] == "AMPLIFY"
    assert result["estimate"] == 1
    assert result["standing"] == "confirmatory"
    assert project.run_audit().results[0]["declared"] == ["Both were tried in chat, on other items."]
    assert "on other items" in next(project.root.glob("prereg/*/*/seal-*.md")).read_text()


@pytest.mark.parametrize(
    "study_name", ["SHOP", pytest.param("MOCK", marks=pytest.mark.skipif(not find_spec("tau2"), reason="needs tau2"))]
)
def test_environment_snippet_runs(project, study_name):
    snippet = find_code_blocks("specs", "python", study_name)[0]
    project.write_spec(snippet, format_spec(study=study_name, body="coupling(rollouts, frame='C4')"))
    project.set_model_behavior("request.is_real")

    run = project.run_verdicts("--explore", subprocess=study_name == "MOCK")

    assert run.results[0]["doses"][0]["agent"] == 1


def test_xdist_and_merge_snippets_run(sealed_project):
    assert "confirmatory" in run_shell(find_code_blocks("scale", "sh", "-n 2")[0])
    sealed_project.commit_all()
    cluster_directory = sealed_project.root.parent / "cluster"
    cluster_directory.mkdir()
    shutil.move("runs", cluster_directory)

    output = run_shell(find_code_blocks("scale", "sh", "merge")[0])

    assert f"{ROLLOUT_COUNT} rollouts added" in output
    assert "clean" in output
    assert "holds transcripts" in output


def test_slurm_script_requeues_and_resumes(sealed_project, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    script = 'scontrol() { echo "scontrol $*"; }\n' + find_code_blocks("scale", "sh", "SBATCH")[0]
    sealed_project.set_model_behavior(f"time.sleep(60 if request.is_agent else 0) or {AMPLIFYING_REPLY}", "import time")

    with start_shell(script, start_new_session=True) as job:
        while job.poll() is None and not sealed_project.list_logs():
            time.sleep(0.01)
        job.send_signal(signal.SIGUSR1)
        job.wait()
        os.killpg(job.pid, signal.SIGKILL)  # Slurm kills a job's remaining processes
        assert "scontrol requeue 7" in job.stdout.read()

    sealed_project.set_model_behavior(AMPLIFYING_REPLY)
    assert "confirmatory" in run_shell(script)
