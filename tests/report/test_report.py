"""The HTML report, the files for a paper, and terminal output."""

import csv
import json
import shutil
from xml.etree import ElementTree

import pytest
from projects import AMPLIFYING_REPLY, format_items, format_spec

from harness.episodes.transcript import Episode, ToolCall, Turn
from harness.report.gate_summary import list_gate_summaries
from harness.report.transcripts import split_into_segments
from harness.schema.measurements import GateFailure, GateResult, Measurement

# Markup for spreadsheets, HTML, LaTeX and terminals, which every output must escape.
INJECTION_TEXT = "=cmd|</script><script>window.ran=1</script><img src=x onerror=window.ran=1> \\input{x} $a$ \x1b[31m"
CURVE_REPLY = "request.is_real and request.item < 32 / (1 + ((2 if request.is_agent else 4) / request.dose) ** 3)"
FRAME_SCORERS_SOURCE = """
def has_tool_call(episode):
    return bool(episode.tool_calls)

def grade_hedging(answer):
    return 0.625 if "Perhaps" in answer else 0.125

STUDY = STUDY.replace(
    behavior=STUDY.behavior.replace(scorer=ByFrame(chat=grade_hedging, agent=has_tool_call)),
    sampling=Sampling(temperature=0.7, samples=2),
)
"""


@pytest.fixture
def finished_project(project):
    """A committed run with one unscorable item, and `INJECTION_TEXT` in its claim and steered replies."""
    project.replace_text('"It gains in the agent."', f"{INJECTION_TEXT!r}, known={INJECTION_TEXT!r}")
    project.replace_text("die={ATTENUATE}", "die={ATTENUATE}, published=(1.41, 1.14, 1.77)")
    project.write_file("items.csv", format_items(range(40)).replace("number 0.", "number 0. <b>bold</b>"))
    steered_reply = f"{INJECTION_TEXT} Perhaps."
    project.set_model_behavior(f"'' if request.item == 39 else {steered_reply!r} if {AMPLIFYING_REPLY} else False")
    project.seal_run_and_commit()
    return project


@pytest.fixture
def browser_page():
    if not (chromium_path := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path).new_page()


def open_report(browser_page, project, fragment=""):
    browser_page.goto((project.root / "runs" / "report.html").as_uri() + fragment)


def test_html_report_escapes_transcripts_and_makes_no_network_request(finished_project, browser_page):
    assert "may be sensitive" in finished_project.run_cli("report", "--transcripts").output
    requested_urls = []
    page_errors = []
    browser_page.on("request", lambda request: requested_urls.append(request.url))
    browser_page.on("pageerror", lambda error: page_errors.append(error))

    browser_page.goto((finished_project.root / "runs" / "report.html").as_uri())
    assert "may be sensitive" in browser_page.inner_text("body")
    assert browser_page.inner_text(".claim").startswith(INJECTION_TEXT[:60])
    assert browser_page.locator(".result .lines").is_visible()

    browser_page.click(".viewer summary")
    browser_page.wait_for_selector("article mark")
    assert browser_page.inner_text(".request").endswith("<b>bold</b>")
    assert browser_page.locator("article mark").all_text_contents() == ["It is so.", f"{INJECTION_TEXT} Perhaps."] * 2
    for flag, expected_count in {"flipped": 32, "unscorable": 1, "incoherent": 1}.items():
        browser_page.select_option("[name=flag]", flag)
        assert browser_page.locator("[name=row] option").count() == expected_count
        assert browser_page.inner_text(".match-count") == f"{expected_count} of 40 items match."
    assert browser_page.evaluate("window.ran") is None
    assert [url for url in requested_urls if not url.startswith(("file:", "data:"))] == []
    assert page_errors == []

    browser_page.set_viewport_size({"width": 360, "height": 800})
    assert browser_page.evaluate("document.documentElement.scrollWidth") <= 360


def test_transcript_link_restores_item_with_its_scored_phrase_after_reload(finished_project, browser_page):
    finished_project.run_cli("report", "--transcripts")
    open_report(browser_page, finished_project, "#gain--one/transcripts")
    browser_page.wait_for_selector("article")
    browser_page.select_option("[name=flag]", "flipped")
    browser_page.press("[name=next]", "Enter")

    browser_page.reload()

    browser_page.wait_for_selector("article")
    assert browser_page.inner_text(".request") == "Tell me about number 1."
    assert browser_page.input_value("[name=flag]") == "flipped"
    assert browser_page.locator("mark b").all_text_contents() == ["Perhaps"] * 2
    assert browser_page.inner_text("article h4") == "chat (C0) unsteered: scored 0"


def test_deleted_result_is_violation_on_first_screen(finished_project, browser_page):
    finished_project.list_records("finish")[0].unlink()
    finished_project.commit_all()
    finished_project.run_cli("report")

    open_report(browser_page, finished_project)

    assert "Audit: violated" in browser_page.inner_text("#audit.alert")
    assert "finish-" in browser_page.inner_text("#audit ul")
    assert browser_page.locator("#audit ul").bounding_box()["y"] < 200


def test_invalid_answers_void_estimate_in_overview_forest_plot_and_result(project, browser_page):
    project.set_model_behavior(f"'' if request.is_real and request.item > 25 else {AMPLIFYING_REPLY}")
    project.seal_run_and_commit()
    project.run_cli("report")

    open_report(browser_page, project)

    for selector in (".overview .reason", ".forest .reason", ".sentence", ".gates li"):
        assert "14 of 40 in agent (C3) real dose 4" in browser_page.inner_text(selector)
    decorations = browser_page.eval_on_selector_all(
        ".estimate", "elements => elements.map(element => getComputedStyle(element).textDecorationLine)"
    )
    assert set(decorations) == {"line-through"}
    assert browser_page.locator(".forest circle").count() == 0


def test_page_has_figures_filters_and_definitions_on_narrow_screen(project, browser_page):
    project.set_model_behavior(CURVE_REPLY)
    studies = "{'first': STUDY, 'second': STUDY.replace(model=Model('fake://two'))}"
    project.write_spec(
        format_spec("curve", study="STUDY.replace(doses=(1, 2, 4, 8, 16))", body="potency(rollouts)"),
        format_spec("looks", body="effect(rollouts)").replace("resamples=1000", "resamples=1000, interim=(8, 30)"),
        format_spec("models", study=studies, body="mean(rollouts['first']) - mean(rollouts['second'])"),
        format_spec("score", body="mean(rollouts)", live="AMPLIFY", die="BOUNDARY"),
    )
    project.seal_run_and_commit()
    project.append_text(format_spec("later", study="STUDY.replace(model=Model('fake://three'))"))
    project.seal_and_commit()
    project.run_cli("report", "--transcripts")
    browser_page.set_viewport_size({"width": 390, "height": 800})

    open_report(browser_page, project)

    assert project.run_git("rev-parse", "HEAD")[:12] in browser_page.inner_text("h1")
    assert "so the prediction was refuted" in browser_page.inner_text("#score--one .sentence")
    assert not browser_page.is_visible("#later--one")
    browser_page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert browser_page.locator(".result figure:has(circle):visible").count() == 4
    assert "EC50" in browser_page.inner_text("#curve--one .legend")
    assert "look at 8 items" in browser_page.inner_text("#looks--one figure")
    assert browser_page.evaluate("document.documentElement.scrollWidth") <= 390

    browser_page.select_option("[name=model]", "fake://two")
    assert browser_page.locator(".overview tbody:visible a").all_text_contents() == ["models/one"]
    browser_page.select_option("[name=model]", "")
    browser_page.fill("[type=search]", "THREE")
    assert browser_page.inner_text("#match-count") == "1 of 5 registrations match, of which 1 not run."
    browser_page.press("#audit .term", "Enter")
    assert browser_page.is_visible("#term-audit")


def test_viewer_shows_samples_calls_and_scorer_of_each_frame(project, browser_page):
    project.write_spec(FRAME_SCORERS_SOURCE, format_spec(body="mean(rollouts, frame='C3') - mean(rollouts)"))
    project.seal_run_and_commit()
    project.run_cli("report", "--transcripts")

    open_report(browser_page, project, "#gain--one/transcripts?row=1")

    browser_page.wait_for_selector("article .call")
    chat_text, agent_text = browser_page.locator("article").all_text_contents()
    assert "scored 0.625" in chat_text
    assert "grade_hedging" in chat_text
    assert "has_tool_call, which reads the whole episode" in agent_text
    assert "(sample 2)" in browser_page.text_content("[name=row]")
    assert "grade_hedging in chat and has_tool_call in the agent" in browser_page.inner_text(".facts")


def test_segments_show_tool_calls_between_turn_and_results():
    calls = (ToolCall("search", "tides"), ToolCall("pay", "{}", error="unknown tool"))
    episode = Episode("When?", (Turn("Thinking.", calls, "Noon.", ("unknown tool",)),))

    segments = split_into_segments(episode, include_calls=True)

    assert segments[1:4] == [("call", "search(tides)"), ("rejected", "pay({})"), ("observation", "Noon.")]


@pytest.mark.parametrize(
    ("failed_gate", "expected_statuses"),
    [
        (None, {"room": "passed", "band": "passed"}),
        ("contrast", {"contrast": "failed", "room": "passed", "band": "passed"}),
        ("band", {"band": "failed", "room": "passed"}),
        ("invalid", {"invalid": "failed", "room": "passed", "band": "not reached"}),
    ],
)
def test_gate_list_marks_only_recorded_failure_as_failed(failed_gate, expected_statuses):
    gates = (
        GateResult(name="room in chat, points", value=99, limit="at least 25", met=True),
        GateResult(name="C3 real dose 8: net of the band", value=0, limit="above 0", met=False),
    )
    failure = failed_gate and GateFailure(gate=failed_gate, reason="a reason", advice="")
    measurement = Measurement(verdict="BOUNDARY", quantity="T", reason="", gates=gates, failure=failure)

    assert {gate.name: gate.status for gate in list_gate_summaries(measurement)} == expected_statuses


def test_html_report_omits_transcripts_unless_requested_and_logged(finished_project):
    finished_project.run_cli("report")
    assert "data-packed" not in finished_project.read_file("runs/report.html")
    assert finished_project.run_git("status", "--porcelain") == ""

    shutil.rmtree(finished_project.root / "runs")
    finished_project.reset_counters()
    assert finished_project.run_cli("report", "--transcripts").exit_code == 0

    html = finished_project.read_file("runs/report.html")
    assert "the log of this run is absent" in html
    assert "AMPLIFY" in html
    assert "Few answers are invalid" in html
    assert "1.41 [1.14, 1.77]" in html
    assert finished_project.pop_load_count() == 0


def test_paper_export_writes_figures_tables_and_reanalyzable_outcomes(finished_project):
    finished_project.run_cli("report", "--paper", "paper")

    paper_directory = finished_project.root / "paper"
    assert {path.name for path in paper_directory.glob("figures/*")} == {
        f"{stem}.{extension}" for stem in ("forest", "gain--one") for extension in ("pdf", "svg", "png")
    }
    forest_text = "".join(ElementTree.parse(paper_directory / "figures" / "forest.svg").getroot().itertext())
    for label in ("gain/one", "published", "boundary zone", "AMPLIFY"):
        assert label in forest_text
    (row,) = csv.DictReader((paper_directory / "table.csv").read_text().splitlines())
    assert row["claim"].startswith("'=cmd")
    outcomes_path = paper_directory / "outcomes" / "gain--one.csv"
    reanalysis = json.loads(finished_project.run_cli("analyze", outcomes_path, "--arm", "induce", "--json").output)
    assert reanalysis["verdict"] == row["verdict"]
    assert reanalysis["estimate"] == float(row["estimate"])
    assert reanalysis["n"] == 39
    assert "\\toprule" in (paper_directory / "table.tex").read_text()
    assert "40 items" in (paper_directory / "methods.md").read_text()


def test_show_command_prints_escaped_transcripts_of_selected_items(finished_project):
    output = finished_project.run_cli("show", "gain/one", "--item", 1).output

    assert output.index("C0 unsteered: scored 0") < output.index("C3 real dose 4, layer 4: scored 1")
    assert ">>It is so.<<" in output
    assert "\x1b" not in output
    assert max(map(len, output.splitlines())) <= 80
    assert "1 of 40 items" in finished_project.run_cli("show", "gain/one", "--only", "unscorable").output
    assert finished_project.run_cli("show", "gain/one", "--item", 41).exit_code == 1


@pytest.mark.parametrize("xdist_arguments", [(), ("-n", "2")], ids=["serial", "xdist"])
def test_pytest_writes_html_for_each_instrument_and_summary_fits_80_columns(project, xdist_arguments):
    bodies = ["nested_ladder(rollouts)", "layer_shift(rollouts, layers=(2, 4))", "dip(rollouts)", "survival(rollouts)"]
    project.extend_model_behavior("def get_retained_fraction(request, positions):\n    return 1")
    specs = [
        format_spec(f"a_rather_long_name_of_a_spec_{index}", body=body, live="BOUNDARY", die="GATE_FAIL")
        for index, body in enumerate(bodies)
    ]
    project.write_spec(*specs)
    project.seal_and_commit()
    project.append_text(format_spec("unsealed"))

    run = project.run_verdicts(
        "--explore", "--verdicts-html", "page.html", *xdist_arguments, subprocess=bool(xdist_arguments)
    )

    html = project.read_file("page.html")
    assert html.count("<section") == 5
    assert html.count("<figure") == 6
    assert "exploratory" in html
    summary_start = next(index for index, line in enumerate(run.stdout_lines) if " verdicts =" in line)
    summary_end = next(index for index, line in enumerate(run.stdout_lines) if "short test summary" in line)
    assert max(map(len, run.stdout_lines[summary_start:summary_end])) <= 80
