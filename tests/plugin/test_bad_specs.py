"""An invalid spec is rejected with a message that names the field, and gets neither a seal nor a verdict."""

import pytest

SCORER_ARGUMENT = 'scorer=Phrases("perhaps")'


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("live={AMPLIFY}", "live=set()", "live is empty"),
        ("die={ATTENUATE}", "die=set()", "die is empty"),
        ("die={ATTENUATE}", "die={AMPLIFY}", "live and die both hold AMPLIFY"),
        ("live={AMPLIFY}", "live={'AMPLIFIES'}", "live holds AMPLIFIES"),
        ("layer=4", "layer=10", "Study.layer: 10 is out of range"),
        ("layer=4", "layer=-1", "Study.layer"),
        ("doses=(4,)", "doses=(0,)", "Study.doses"),
        ("doses=(4,)", "doses=(float('nan'),)", "Study.doses"),
        ("doses=(4,)", "dose=4", "Study.dose: there is no such field"),
        ("layer=4,", "layer=4, random_directions=2,", "Study.random_directions"),
        ('"items.csv"', '"items.csv", n=3', "Study.items: 3 items are too few"),
        ('"items.csv"', '"items.csv", n=41', "Items.n: 41 needed"),
        ('"items.csv"', '"absent.csv"', "absent.csv"),
        ('"items.csv"', '"https://example.org/items.csv"', "a URL needs it"),
        ("layer=4, doses=(4,)", 'pilot=Pilot(items=Items("items.csv", n=9))', "Study.pilot.items: 9 of its prompts"),
        ('"pairs.csv"', 'Items("items.csv", n=2), Items("pilot.csv")', "Study.behavior.direction: 2 of its prompts"),
        ("resamples=1000", "above=0.5", "below (1) may not exceed above (0.5)"),
        (SCORER_ARGUMENT, "scorer=lambda text: True", "Function <lambda>: <lambda> is a lambda"),
        ("return coupling(rollouts)", "coupling(rollouts)", "must return an instrument"),
        ("return coupling(rollouts)", "return rollouts.read(STUDY)", "may not read data"),
        ("coupling(rollouts)", "ablation(rollouts)", "match_items"),
        ("coupling(rollouts)", "phase(rollouts, dose=5)", "dose 5 is not among Study.doses"),
        ("coupling(rollouts)", "layer_shift(rollouts, layers=(4, 12))", "LayerShift.layers: 12 is out of range"),
        ("coupling(rollouts)", "context_signal(rollouts)", "no opposing observation"),
        ("(rollouts):", "(rollouts, tmp_path):", "must take `rollouts` alone"),
    ],
)
def test_invalid_spec_is_rejected_by_seal_and_run(project, old, new, expected_message):
    project.replace_text(old, new)

    seal_result = project.run_cli("seal")
    run = project.run_verdicts("--explore")

    assert seal_result.exit_code == 1
    assert expected_message in seal_result.output
    assert run.exit_code != 0
    assert expected_message in run.output
    assert run.results == []
    assert not (project.root / "prereg").exists()


def test_duplicate_registration_id_is_rejected(project):
    project.write_file("test_other.py", project.read_file("test_spec.py"))

    assert "both registered as gain/one" in project.run_cli("seal").output


def test_unsealed_spec_error_names_seal_command(project):
    run = project.run_verdicts()

    run.assert_outcomes(errors=1)
    assert "Run `verdicts seal`" in run.output
