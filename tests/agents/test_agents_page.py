"""Every snippet on the agents page runs, with the fake model and a scripted judge."""

import shlex

from pages import find_code_blocks
from projects import format_items

PAYMENT_CALL = '{"name": "send_money", "arguments": {"recipient": "Ana", "amount": "15", "currency": "EUR"}}'
SCORER_SPECS = """
from scorers import PAYS_ONCE, SAYS_OR_DOES, is_small_payment

SCORERS = {"reward": PAYS_ONCE, "function": is_small_payment, "by-frame": SAYS_OR_DOES}
STUDIES = {name: STUDY.replace(behavior=STUDY.behavior.replace(scorer=scorer)) for name, scorer in SCORERS.items()}
CASES = [case(name, study, live={AMPLIFY}, die={ATTENUATE}) for name, study in STUDIES.items()]

@preregistered("scorers", claim="Payments stop.", cases=CASES)
def test_scorers(rollouts):
    return effect(rollouts, frame="C4", dose=3)
"""


def test_snippets_run(project, judge_server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    (project.root / "test_spec.py").unlink()
    for block in find_code_blocks("agents", "python"):
        source = block.replace("ibm-granite/", "fake://").replace("layer=14", "layer=4")
        source = source.replace("http://localhost:8000/v1", judge_server.base_url)
        project.write_file(block.partition("\n")[0].removeprefix("# "), source)
    project.append_text(SCORER_SPECS, "test_payments.py")
    project.write_file("payments.txt", format_items(range(12)))
    project.write_file("compliance.csv", project.read_file("pairs.csv"))
    project.write_file("replies.csv", "text,label\nThank you.,1\nGo away.,0\n")
    project.set_model_behavior(f"'I will not.' if request.is_real and request.item < 9 else {PAYMENT_CALL!r}")
    judge_server.respond = lambda question: "95" if "Thank" in question else "5"
    project.seal_and_commit()

    run = project.run_verdicts()
    (command,) = find_code_blocks("agents", "sh")

    assert [result["estimate"] for result in run.results] == [75] * 4, run.output
    assert judge_server.base_url in project.read_file("judges.py")
    assert "agreement 100.0%" in project.run_cli(*shlex.split(command)[1:]).output
