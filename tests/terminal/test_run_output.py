"""What `pytest --verdicts` prints: progress, each verdict once, and each error once."""

import re

from projects import format_spec


def test_verdict_of_failed_test_is_printed_once_with_plot_and_model(project):
    project.write_spec(format_spec(live="ATTENUATE", die="AMPLIFY"))

    run = project.run_verdicts("--explore")

    assert run.output.count("AMPLIFY:") == 1
    assert run.output.count("T = 2.00") == 1
    assert re.search(r"\[=+o=+\] -+\|-*\|-+ 1 1.1 ", run.output)
    assert "fake://one" in run.output
    assert "It lives on ATTENUATE, and dies on AMPLIFY." in run.output


def test_error_shared_by_specs_is_printed_once(project):
    project.write_spec(*map(format_spec, ["first", "second", "third"]))

    run = project.run_verdicts("-rN")

    run.assert_outcomes(errors=3)
    assert run.output.count("Run `verdicts seal`") == 1
    assert run.output.count("The same error as for first/one.") == 2


def test_progress_covers_loading_pilot_and_outcomes_in_plain_lines(project, monkeypatch):
    monkeypatch.setattr("harness._utils.progress.LINE_INTERVAL_SECONDS", 0)
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # a worker prefixes each line with its id
    project.enable_pilot()

    stderr = project.run_verdicts("--explore").stderr

    lines = stderr.splitlines()
    pilot_percentages = [int(value) for value in re.findall(r"gain/one: (\d+)%.*pilot C0", stderr)]
    assert lines[0] == "gain/one: 0% (loading fake://one)"
    assert int(re.search(r"(\d+)%.*C0 C3", stderr)[1]) > 0
    assert 0 < pilot_percentages[-1] < 50
    assert lines[-1] == "gain/one: 100%, 00:00 left (one, C0 C3: 960/960 rollouts)"
    assert "\r" not in stderr


def test_progress_of_partly_logged_run_ends_at_100_percent(project, monkeypatch):
    monkeypatch.setattr("harness._utils.progress.LINE_INTERVAL_SECONDS", 0)
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # a worker prefixes each line with its id
    project.run_verdicts("--explore")
    project.replace_text("doses=(4,)", "doses=(4, 5)")

    stderr = project.run_verdicts("--explore").stderr

    assert stderr.splitlines()[-1] == "gain/one: 100%, 00:00 left (one, C0 C3: 480/480 rollouts)"
