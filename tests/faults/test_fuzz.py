"""Seeded fuzzing of the turn parsers, the log reader and the record reader. `benchmarks.readers` times them."""

import hashlib
import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from harness._utils.hashing import compute_digest
from harness.episodes.parsers import parse_native_turn, parse_react_turn
from harness.errors import VerdictsError
from harness.ledger import records
from harness.rollouts.log import RolloutLog

TURN_FRAGMENTS = (
    "Thought:", "Action:", "Action Input:", "Observation:", "Final Answer:", "**", "\n", " ", "#", "[", "(", "none",
    "<think>", "</think>", "<tool_call>", '{"name":', '"arguments":', "{}", "}", '"x"', ",", "\ud800", "\0",
)  # fmt: skip
FORGERIES_PER_RECORD = 8
EDGE_CASE_VALUES = (None, True, -1, 0, 2**70, 1e308, "", "../x", "\ud800", [], [[]], [None], {}, {"": None})


def mutate_bytes(content, rng):
    """Return `content` with one random slice replaced."""
    start = rng.randrange(len(content))
    length = rng.choice([0, 1, 1, 9, 500])
    replacement = rng.choice([b"", rng.randbytes(3), b"[" * 5000, b"\n", content[:start]])
    return content[:start] + replacement + content[start + length :]


def mutate_json(value, rng):
    """Return a copy of `value` with one element, at any depth, deleted or replaced by an edge case."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return rng.choice(EDGE_CASE_VALUES)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = mutate_json(value[key], rng)
    return value


@settings(max_examples=600)
@given(st.lists(st.sampled_from(TURN_FRAGMENTS) | st.text(max_size=4), max_size=25).map("".join))
def test_any_turn_parses_as_either_tool_call_or_answer(turn):
    for parsed in (parse_react_turn(turn), parse_native_turn(turn)):
        assert (parsed.answer or "") in turn
        assert not parsed.tool_calls or parsed.answer is None


def test_corrupt_log_yields_only_original_rollouts(project):
    project.seal_run_and_commit()
    rng = random.Random(0)
    path = project.list_logs()[0]
    original_content = path.read_bytes()
    original_rollouts = RolloutLog(path.parent, path.name).rollouts

    for _ in range(300):
        path.write_bytes(mutate_bytes(original_content, rng))
        rollouts = RolloutLog(path.parent, path.name).rollouts
        assert all(rollout in original_rollouts for rollout in rollouts)
        assert len(rollouts) >= len(original_rollouts) - 3


def test_mutated_log_line_with_valid_checksum_is_read_or_rejected(project):
    project.seal_run_and_commit()
    rng = random.Random(0)
    path = project.list_logs()[0]
    rollout = RolloutLog(path.parent, path.name).rollouts[0]
    rejected_count = 0

    for _ in range(500):
        body = json.dumps(mutate_json(rollout, rng)).encode()[:-1]
        path.write_bytes(body + b', "check": "%s"}' % hashlib.sha256(body).hexdigest()[:16].encode())
        try:
            log = RolloutLog(path.parent, path.name)
        except VerdictsError:
            rejected_count += 1
        else:
            assert len(log.rollouts) + log.corrupt_line_count == 1
            assert all(len(log.get_rollouts_for_runtime(runtime_id)) == 1 for runtime_id in log.runtime_ids)

    assert 0 < rejected_count < 250


def test_corrupt_record_is_rejected_or_keeps_its_digest(project):
    project.seal_run_and_commit()
    rng = random.Random(0)

    for path in project.list_records("*"):
        relative_path = path.relative_to(project.root).as_posix()
        original_content = path.read_bytes()
        for _ in range(60):
            try:
                record = records.parse_record(relative_path, mutate_bytes(original_content, rng))
            except records.UnreadableRecordError:
                continue
            assert record.digest == json.loads(original_content)["digest"]


def test_mutated_record_with_valid_digest_does_not_crash_audit(project):
    project.enable_pilot()
    project.seal_and_commit()
    project.run_verdicts()
    rng = random.Random(0)
    statuses = set()

    for path in project.list_records("*"):
        kind = path.name.partition("-")[0]
        original_content = path.read_bytes()
        fields = {key: value for key, value in json.loads(original_content).items() if key not in ("digest", "hints")}
        for _ in range(FORGERIES_PER_RECORD):
            record = mutate_json(fields, rng)
            try:
                record = {**record, "digest": compute_digest(record)}
            except (TypeError, ValueError):
                continue
            forged_path = path.with_name(f"{kind}-{record['digest'][:12]}.json")
            forged_path.write_text(json.dumps(record))
            statuses.add(project.run_audit().status)
            forged_path.unlink()
            path.write_bytes(original_content)

    assert statuses >= {"violated", "unverifiable"}
