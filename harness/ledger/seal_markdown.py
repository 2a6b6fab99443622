"""Render a seal as a Markdown page, in the order of a preregistration form.

The audit compares each stored page with this output, so the rendered text is part of the stored format.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from harness._utils.control_characters import escape_control_characters
from harness.ledger.records import Seal
from harness.registration.model import Registration
from harness.scoring.episode_scorer import describe_scorer_difference
from harness.spec import MAIN_STUDY, ChoiceProbability, Rule, Study, Verdict

ROW_DIGEST_FIELDS = ("ids", "clusters", "pairs", "key")  # one entry per data row, so the page shows only a count
MARKDOWN_SYNTAX_PATTERN = re.compile(r"[\\`*_\[\]<>&|~$]|^[#+=-]|(?<=^\d)[.)]")


def render_seal_markdown(seal: Seal) -> str:
    registration = seal.registration
    blocks = [f"# Preregistration: {escape_markdown(seal.id)}", f"Seal (SHA-256): `{seal.digest}`"]
    if seal.amended_digest:
        blocks.append(f"This amends seal `{seal.amended_digest}`. Reason: {escape_markdown(seal.reason or '')}")
    blocks += [
        "## Hypothesis",
        escape_markdown(registration.claim),
        f"It lives on {_format_verdicts(registration.live)}, and dies on {_format_verdicts(registration.die)}. "
        "Any other verdict is inconclusive.",
        "## Prior knowledge",
        escape_markdown(registration.known or "The authors declare no knowledge of the outcome."),
    ]
    if registration.prior:
        blocks.append(escape_markdown(registration.prior))
    blocks += [
        "## Analysis",
        " ".join(registration.analysis.get_description(registration.method).split()),
        "\n".join(_format_fields(registration.analysis.model_dump(mode="json"))),
        "## Inference criteria",
        describe_rule(registration),
    ]
    for study_name, study in registration.studies.items():
        blocks += [
            "## Design" if study_name == MAIN_STUDY else f"## Design of {escape_markdown(study_name)}",
            describe_design(study),
            describe_gates(registration, study_name),
            "Every sealed setting:",
            "\n".join(_format_fields(study.model_dump(mode="json"))),
        ]
    if code := "\n\n".join(seal.metadata.code_by_digest.values()):
        fence = "`" * (3 + _get_max_backtick_run(code))
        blocks += ["## The study's own code", f"{fence}python\n{code}\n{fence}"]
    return escape_control_characters("\n\n".join(blocks)) + "\n"


def describe_rule(registration: Registration) -> str:
    rule, studies = registration.rule, registration.studies.values()
    conditions = {
        Verdict.GATE_FAIL: "a gate of the design fails",
        Verdict.BAND_FAIL: "the effect is no larger than those of random directions",
    }
    if rule.inside:
        conditions[Verdict.FLAT] = f"the interval lies inside {rule.inside[0]:g} to {rule.inside[1]:g}"
    conditions[Verdict.AMPLIFY] = f"the lower limit is above {rule.above:g}"
    conditions[Verdict.ATTENUATE] = f"the upper limit is below {rule.below:g}"
    conditions[Verdict.BOUNDARY] = "none of these holds"
    steps = "\n".join(f"1. `{rule.get_label(verdict)}` if {condition}." for verdict, condition in conditions.items())
    units = "whole clusters" if any(study.items.cluster for study in studies) else "items"
    if any(study.sample_count > 1 for study in studies):
        units += " with all their samples"
    return (
        f"The interval is a {100 * rule.confidence:g}% percentile bootstrap over {units}, paired across cells, with "
        f"{rule.resamples:,} resamples and seed {rule.seed}. {_describe_looks(rule)}Unless the analysis says "
        f"otherwise, the verdict is the first that applies:\n\n{steps}"
    )


def _describe_looks(rule: Rule) -> str:
    if not rule.interim:
        return ""
    return (
        f"The run stops at the first of the looks at {', '.join(map(str, rule.interim))} items that gives a conclusive "
        "verdict. The seed and the items' content fix their order. Every look, including the last, widens its interval "
        "to the O'Brien-Fleming boundary. "
    )


def describe_design(study: Study) -> str:
    model, behavior = escape_markdown(study.model.id), escape_markdown(study.behavior.name)
    if study.model.adapter:
        model += f" with the adapter {escape_markdown(study.model.adapter)}"
    if not study.has_direction:
        design = f"{model} is scored for {behavior}, and is not steered."
    else:
        design = (
            f"{model} is steered to {study.arm} {behavior}, {_describe_doses(study)}, against "
            f"{study.random_directions} random directions."
        )
    if study.intervention != "add":
        design += f" The intervention {study.describe_intervention()}."
    if difference := describe_scorer_difference(study.behavior.scorer):
        design += f" Note that {escape_markdown(difference)}."
    return f"{design} Each cell has the same {study.items.count or 'all listed'} items, {_describe_decoding(study)}."


def _describe_doses(study: Study) -> str:
    if study.pilot:
        return "at a layer and doses that a chat-only pilot picks"
    layers, doses = ", ".join(map(str, study.layers)), ", ".join(f"{dose:g}" for dose in study.doses or ())
    return f"at {'layers' if len(study.layers) > 1 else 'layer'} {layers}, dose {doses}"


def _describe_decoding(study: Study) -> str:
    if isinstance(study.behavior.scorer, ChoiceProbability):
        return "scored by the probability of the answer"
    if sampling := study.sampling:
        settings = f"temperature {sampling.temperature:g} and top-p {sampling.top_p:g}"
        return f"with {sampling.samples} sample(s) each at {settings}"
    return "decoded greedily"


def describe_gates(registration: Registration, study_name: str) -> str:
    study, method = registration.studies[study_name], registration.method
    gates, instruments = study.gates, registration.list_instruments(study_name)
    dose_gates = (
        f"at least {gates.room:.0%} of room in chat; a dose with a chat effect of {gates.effect[0]:.0%} to "
        f"{gates.effect[1]:.0%}, coherence of at least {gates.coherence:g}, and steered rates more than "
        f"{gates.saturation:.0%} from their end."
    )
    if method == 1:
        return (
            f"Items that are unscorable in any cell are dropped from all. The gates: at most {gates.unscorable:.0%} "
            f"dropped; {dose_gates}"
        )
    conditions = [f"at most {gates.unscorable:.0%} invalid in each cell of the estimate"]
    conditions += filter(None, dict.fromkeys(instrument.describe_gates(study) for instrument in instruments))
    sentences = f"{'; '.join(conditions)}. A conclusive verdict must also hold"
    if any(instrument.HAS_DOSE_GATES for instrument in instruments):
        sentences = (
            f"{'; '.join(conditions)}; {dose_gates} The chat effect must exceed its random band. A conclusive verdict "
            "must also hold with no band subtracted, and"
        )
    return (
        f"Under method {method}, an answer that is unscorable, incoherent or a near copy of its prompt is invalid, and "
        f"is missing data. The gates: {sentences} when every invalid answer is given the outcome that most opposes it."
    )


def escape_markdown(text: str) -> str:
    """Collapse the whitespace in `text` and escape its Markdown syntax and control characters."""
    return escape_control_characters(MARKDOWN_SYNTAX_PATTERN.sub(r"\\\g<0>", " ".join(text.split())))


def _format_fields(fields: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield a list item for each non-empty value in the nested `fields`, labelled with its dotted path."""
    for name, value in fields.items():
        label = _format_inline_code(prefix + name)
        if name in ROW_DIGEST_FIELDS and value:
            yield f"- {label}: {len(value)} rows, each by its digest in the seal"
        elif isinstance(value, dict):
            yield from _format_fields(value, f"{prefix}{name}.")
        elif value not in (None, []):
            yield f"- {label}: {_format_inline_code(json.dumps(value, ensure_ascii=False))}"


def _format_verdicts(verdicts: tuple[str, ...]) -> str:
    return " or ".join(f"`{verdict}`" for verdict in verdicts)


def _format_inline_code(text: str) -> str:
    delimiter = "`" * (1 + _get_max_backtick_run(text))
    return f"{delimiter}{text}{delimiter}"


def _get_max_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
