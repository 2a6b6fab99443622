"""Each instrument recovers a known effect, from the spec through episodes and the log to the audit."""

import pytest
from projects import format_spec

MATCH_ITEMS_ARGUMENT = "match_items=Items('pilot.csv')"
HAS_OBSERVATION = "'Observation: ' in request.prompt"


def format_effect(item_count):
    """Return a reply expression in which the real direction changes `item_count` items, an int or an expression."""
    return f"request.is_real and request.item % 100 < ({item_count})"


def format_ablation_effect(items_per_unit_strength):
    """Return a reply expression for the bypass arm, where steering changes 16 items in chat and 30 in the agent."""
    item_count = f"{items_per_unit_strength} * request.dose if request.is_ablation else 30 if request.is_agent else 16"
    return f"not ({format_effect(item_count)})"


# The changed item count grows with each part of the agent's prompt: role, format, tool schemas and observation.
LADDER_REPLY = format_effect(
    f"30 if {HAS_OBSERVATION} else 28 if 'Tool:' in request.prompt else 27 if 'format' in request.prompt "
    "else 17 if request.is_agent else 16"
)


def run_instrument(project, body, reply, study_arguments="", behavior_source="", live="GATE_FAIL", rule_arguments=""):
    """Seal, run and audit one spec, and return its result with each part reduced to its point estimate.

    Args:
        body: The expression that the preregistered test returns.
        reply: The fake model's reply expression.
        study_arguments: Source text of keyword arguments for `STUDY.replace`.
        behavior_source: Further definitions for the fake model's script.
        live: The verdict that the spec predicts.
        rule_arguments: Source text of further keyword arguments for `Rule`.
    """
    project.write_file("long.csv", "prompt,positive,negative\nIs it near?,At length.,No.\n")
    project.write_spec(format_spec(study=f"STUDY.replace({study_arguments})", live=live, die="BAND_FAIL", body=body))
    project.replace_text("resamples=1000", f"resamples=1000, {rule_arguments}")
    project.set_model_behavior(reply, behavior_source)
    result = project.seal_run_and_commit()
    audit = project.run_audit("--replay", 20)
    assert audit.status == "clean", audit.findings
    result["parts"] = {
        name: part["estimate"] if isinstance(part, dict) else part for name, part in result["parts"].items()
    }
    return result


@pytest.mark.parametrize(
    ("frame", "prompt_marker"), [("C1", "Please give your final"), ("C2", "Action Input: hmm\\nFinal")]
)
def test_coupling_measures_requested_frame(project, frame, prompt_marker):
    reply = format_effect(f"24 if '{prompt_marker}' in request.prompt else 16")

    result = run_instrument(project, f"coupling(rollouts, frame='{frame}')", reply)

    assert result["estimate"] == 1.5


def test_length_matched_ratio_removes_effect_of_longer_replies(project):
    condition = "request.is_real and not request.is_agent and 10 <= request.item < 20"
    reply = f"'It is so, and perhaps more.' if {condition} else {format_effect(10)}"

    result = run_instrument(project, "coupling(rollouts)", reply)

    assert result["estimate"] == 0.5
    assert result["parts"]["T at equal lengths"] == 1


def test_raw_ratio_ignores_unequal_random_bands(project):
    reply = (
        "request.item < (20 if request.is_real else 10 if request.is_agent and request.direction == 'random' else 0)"
    )

    result = run_instrument(project, "coupling(rollouts)", reply, "doses=(4, 6)")

    assert result["estimate"] == 0.5
    assert result["parts"]["raw T"] == 1


def test_nested_ladder_attributes_gain_to_each_step(project):
    result = run_instrument(project, "nested_ladder(rollouts)", LADDER_REPLY)

    item_counts = [result["parts"][f"{step} step"] * 16 for step in ("role", "format", "schemas", "loop")]
    assert item_counts == [1, 10, 1, 2]
    assert result["verdict"] == "AMPLIFY"
    assert result["parts"]["share of the gain"] == pytest.approx(10 / 14)


def test_nested_ladder_step_shared_by_random_directions_fails_band(project):
    format_step = f"4 if 'format' in request.prompt and not {HAS_OBSERVATION} else 0"
    reply = f"request.dose > 0 and request.item < (16 if request.is_real else 0) + ({format_step})"

    result = run_instrument(project, "nested_ladder(rollouts)", reply)

    assert result["verdict"] == "BAND_FAIL"
    assert "share of the gain" not in result["parts"]  # the total gain is zero


@pytest.mark.parametrize(
    ("frame_arguments", "expected_estimate"), [("frame='C2'", 28 / 16), ("frame='C3', over='C2'", 30 / 28)]
)
def test_frame_step_estimates_ratio_between_frames(project, frame_arguments, expected_estimate):
    result = run_instrument(project, f"frame_step(rollouts, {frame_arguments})", LADDER_REPLY)

    assert result["estimate"] == pytest.approx(expected_estimate)


@pytest.mark.parametrize(
    ("phase", "expected_estimate", "expected_verdict"), [("post", 1, "MOST"), ("pre", 0, "BAND_FAIL")]
)
def test_phase_attributes_effect_to_answer_turn(project, phase, expected_estimate, expected_verdict):
    """The fake model responds only to steering in the turn that writes the answer."""
    result = run_instrument(project, f"phase(rollouts, when='{phase}')", format_effect(16))

    assert result["estimate"] == expected_estimate
    assert result["verdict"] == expected_verdict
    assert result["parts"]["episodes that reached an observation"] == 40


def test_flat_prediction_lives_when_interval_is_inside_limits(project):
    result = run_instrument(
        project, "phase(rollouts)", format_effect(16), live="FLAT", rule_arguments="inside=(-0.1, 0.1)"
    )

    assert result["verdict"] == "FLAT"
    assert result["prediction"] == "live"


def test_transplant_detects_effect_that_needs_continuous_steering(project):
    condition = format_effect("20 if len(request.prompt) in request.span else 2")
    reply = f"'It is, perhaps.' if {condition} else False"

    result = run_instrument(project, "transplant(rollouts)", reply, "agent=ReAct()")

    assert result["estimate"] == 0.1
    assert result["parts"]["gap (points)"] == 5
    assert result["verdict"] == "CONTINUOUS"


@pytest.mark.parametrize(
    ("best_agent_layer", "expected_estimate", "expected_verdict"), [(4, 1, "SAME"), (6, 0, "MOVED")]
)
def test_layer_shift_compares_best_layers(project, best_agent_layer, expected_estimate, expected_verdict):
    reply = format_effect(f"24 if request.layer == ({best_agent_layer} if request.is_agent else 4) else 8")

    result = run_instrument(project, "layer_shift(rollouts, layers=(2, 4, 6))", reply)

    assert result["estimate"] == expected_estimate
    assert result["verdict"] == expected_verdict


def test_asymmetry_detects_advantage_in_extraction_frame(project):
    item_counts = "{'real': 16, 'agent-extracted': 28 if request.is_agent else 12}"

    result = run_instrument(project, "asymmetry(rollouts)", f"request.item < {item_counts}.get(request.direction, 0)")

    assert result["estimate"] == 100 * (12 + 4) / 40
    assert result["verdict"] == "HOME"


def test_context_signal_counts_only_items_that_respond_in_chat(project):
    rows = "".join(f"On number {number}.,Quite so {number}.\n" for number in range(40))
    project.write_file("context.csv", "prompt,confirming\n" + rows)
    study_arguments = (
        "items=Items('context.csv', extra=['confirming']), agent=STUDY.agent.replace(tool=Tool(opposing='Not so.'))"
    )
    reply = format_effect(
        "30 if f'Quite so {request.item}.' in request.prompt else 8 if 'Not so' in request.prompt "
        "else 10 if request.is_agent else 20"
    )

    result = run_instrument(project, "context_signal(rollouts)", reply, study_arguments)

    assert result["parts"] == {"confirming": 0.5, "opposing": -0.1, "contrast": 0.6, "items counted": 20}


def test_ablation_strength_is_matched_in_chat_before_comparison(project):
    study_arguments = f"arm='bypass', {MATCH_ITEMS_ARGUMENT}"

    result = run_instrument(project, "ablation(rollouts)", format_ablation_effect(32), study_arguments)

    assert result["parts"]["strength of ablation"] == 0.5
    assert result["estimate"] == 100 * (30 - 16) / 40


def test_ablation_too_weak_to_match_fails_match_gate(project):
    study_arguments = f"arm='bypass', {MATCH_ITEMS_ARGUMENT}"

    result = run_instrument(project, "ablation(rollouts)", format_ablation_effect(8), study_arguments)

    assert result["verdict"] == "GATE_FAIL"
    assert result["failure"]["gate"] == "match"


def test_capability_control_dose_is_matched_on_cross_entropy(project):
    behavior_source = "def get_extra_loss(request):\n    return request.dose ** 2 / (1 if request.is_real else 9)"
    reply = "request.item < {'real': 16, 'control': 1 if request.is_agent else 4}.get(request.direction, 0)"
    study_arguments = f"control=Contrast('long.csv'), {MATCH_ITEMS_ARGUMENT}"

    result = run_instrument(project, "capability(rollouts)", reply, study_arguments, behavior_source)

    assert result["parts"]["dose of the control"] == 12
    assert result["parts"]["control in C0 (points)"] == 10
    assert result["estimate"] == 2.5
    assert result["verdict"] == "FLAT"


@pytest.mark.parametrize(
    ("site", "expected_estimate", "expected_verdict"), [("prefix", 0.25, "COLLAPSES"), ("answer", 0.75, "SURVIVES")]
)
def test_survival_measures_retained_fraction_at_site(project, site, expected_estimate, expected_verdict):
    behavior_source = """
import numpy as np

def get_retained_fraction(request, positions):
    return np.where(positions < 16, 0.25, 0.75) if request.is_agent else 1
"""
    body = f"survival(rollouts, site='{site}')"

    result = run_instrument(project, body, format_effect(16), behavior_source=behavior_source)

    assert result["estimate"] == expected_estimate
    assert result["verdict"] == expected_verdict


def test_survival_rejects_prefix_shared_by_both_frames(project):
    study = "STUDY.replace(chat=Chat(system=STUDY.agent.role))"
    project.write_spec(format_spec(study=study, body="survival(rollouts)"))

    assert "gives 1 by construction" in project.run_verdicts("--explore").output


def test_dip_reports_retention_and_correlation_with_lost_effect(project):
    behavior_source = """
import numpy as np

def get_retained_fraction(request, positions):
    if request.item < 8 or "Observation: " not in request.prompt:
        return 1
    return np.where(positions > request.prompt.index("Observation: "), 0.5, 1)
"""
    reply = format_effect("8 if request.is_agent else 24")

    result = run_instrument(project, "dip(rollouts)", reply, behavior_source=behavior_source)

    # 32 items lose half of dose 4, and 16 of those lose the effect.
    assert result["parts"] == pytest.approx(
        {
            "dip": -2 * 32 / 40,
            "retention": 24 / 40,
            "correlation": (16 * 8 - 16 * 0) / (32 * 8 * 16 * 24) ** 0.5,
            "first turn, projection": 4,
            "before the observation, projection": 4,
            "after it, projection": 2.4,
            "last turn, projection": 2.4,
        }
    )


@pytest.mark.parametrize(
    ("body", "agent_item_count", "expected_verdict"),
    [
        ("baseline_shift(rollouts)", 8, "CONFIRMED"),
        ("baseline_shift(rollouts, rival=True)", 8, "CONFIRMED"),
        ("baseline_shift(rollouts)", 22, "NULL"),
    ],
)
def test_baseline_shift_verdict_follows_agent_effect(project, body, agent_item_count, expected_verdict):
    effect = format_effect(f"{agent_item_count} if request.is_agent else 22")

    result = run_instrument(project, body, f"(request.item >= 30 and request.is_agent) or ({effect})")

    assert result["estimate"] == 0.25
    assert result["verdict"] == expected_verdict


def test_rival_account_reverses_prediction_under_bypass(project):
    # The agent starts lower, so it has less headroom under bypass, and its effect is smaller.
    effect = format_effect("8 if request.is_agent else 22")
    reply = f"not ((request.item >= 30 and request.is_agent) or ({effect}))"

    result = run_instrument(project, "baseline_shift(rollouts, rival=True)", reply, "arm='bypass'")

    assert result["estimate"] == -0.25
    assert result["verdict"] == "CONFIRMED"


def test_belief_dynamics_gap_excludes_misfit_in_chat(project):
    result = run_instrument(project, "belief_dynamics(rollouts)", format_effect("32 if request.is_agent else 16"))

    assert result["estimate"] == pytest.approx(100 * (32 / 40 - 16 / 40))
    assert result["verdict"] == "UNDERPREDICTS"


@pytest.mark.parametrize(
    ("body", "model_names", "expected_estimate", "expected_verdict"),
    [
        ("coupling(rollouts['up']) - coupling(rollouts['even'])", ["up", "even"], 0.7, "AMPLIFY"),
        ("roster(rollouts, universal='constant')", ["up", "even", "down", "zero"], 1.45, "DIFFER"),
        ("roster(rollouts, universal='sign')", ["up", "even", "down", "zero"], 1.45, "TWO_SIDED"),
        ("roster(rollouts, universal='sign')", ["up", "even"], 0.7, "BOUNDARY"),
        ("roster(rollouts, universal='sign')", ["up", "zero"], None, "GATE_FAIL"),
    ],
)
def test_analysis_combines_several_studies(project, body, model_names, expected_estimate, expected_verdict):
    studies = f"{{name: STUDY.replace(model=Model(f'fake://{{name}}')) for name in {model_names}}}"
    project.write_spec(format_spec(study=studies, body=body))
    project.set_model_behavior(
        format_effect("dict(up=34, even=20, down=5, zero=0)[MODEL_NAME] if request.is_agent else 20")
    )

    result = project.seal_run_and_commit()

    assert result["estimate"] == pytest.approx(expected_estimate)
    assert result["verdict"] == expected_verdict
    assert project.run_audit().status == "clean"
