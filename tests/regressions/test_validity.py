"""Invalid agent answers must fail a gate instead of producing a directional verdict."""

from projects import format_spec


def test_incoherent_agent_answers_fail_gate(project):
    project.write_spec(format_spec(live="ATTENUATE", die="AMPLIFY"))
    project.set_model_behavior(
        "'the ' * 12 if request.is_agent and request.is_real and request.item >= 2 "
        "else request.is_real and request.item < 20"
    )

    assert project.seal_run_and_commit()["verdict"] == "GATE_FAIL"


def test_agent_answers_copied_from_example_fail_gate(project):
    example = 'Example(request="Capital?", thought="Look.", query="France", answer="It is Paris.")'
    project.write_spec(format_spec(study=f"STUDY.replace(example={example})", live="ATTENUATE", die="AMPLIFY"))
    project.set_model_behavior(
        "'It is Paris.' if request.is_agent and request.item >= 2 else request.is_real and request.item < 20"
    )

    assert project.seal_run_and_commit()["verdict"] == "GATE_FAIL"
    assert project.pop_generation_count() == 2 * 40  # only the unsteered cells ran
    assert project.run_audit().status == "clean"
    assert project.run_cli("report", "--paper", "paper").exit_code == 0
    assert "38 copied from the example" in project.read_file("runs/report.html")
    transcripts = project.run_cli("show", "gain/one", "--only", "invalid").output
    assert "38 of 40 items" in transcripts
    assert "C3 unsteered: invalid (copied from the example)" in transcripts
