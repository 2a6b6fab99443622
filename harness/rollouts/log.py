"""The rollout log, which is also the cache.

Each cell has one JSONL file, with one line per item and runtime. In a line, "format" is the first key and "check", a
checksum of everything before it, is the last.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict  # pydantic requires this version before Python 3.12

from harness.episodes.logged_turns import LoggedTurn, read_turn
from harness.episodes.transcript import Episode, EpisodeStatus
from harness.errors import VerdictsError
from harness.models.messages import Completion, FinishReason, TokenIds
from harness.schema.outcomes import REWARD_KEY, LogReference

LOG_FORMAT = 1
CHOICE_KEY_PREFIX = "probability of "  # followed by a letter
CHECKSUM_PATTERN = re.compile(rb', "check": "[0-9a-f]{16}"\}')
CHECKSUM_LENGTH = len(', "check": "0123456789abcdef"}')


class Rollout(TypedDict):
    """One line of the log, which is also what the public `read` returns."""

    format: int
    item: str  # a row id: the prompt's id, with the sample's index unless that is 0
    cell: dict[str, Any]
    prompt: str
    turns: list[LoggedTurn]
    answer: str | None
    status: EpisodeStatus
    truncated: bool
    score: bool | float | None  # at the time of writing; every evaluation scores the answer again
    completions: list[tuple[TokenIds, str, FinishReason]]
    reads: dict[str, bool | int | float | None]  # read-outs, letter probabilities, or an environment's reward
    seed: int
    run: str  # the digest of the start record
    setting: str  # the engine's runtime id


ROLLOUT_ADAPTER = TypeAdapter(Rollout)


def serialize_completion(completion: Completion) -> tuple[TokenIds, str, FinishReason]:
    return completion.tokens, completion.text, completion.finish_reason


def serialize_choices(episode: Episode) -> dict[str, float]:
    return {f"{CHOICE_KEY_PREFIX}{letter}": probability for letter, probability in episode.choice_probabilities}


def _read_choices(rollout: Rollout) -> tuple[tuple[str, float], ...]:
    return tuple(
        (key.removeprefix(CHOICE_KEY_PREFIX), value or 0.0)
        for key, value in rollout["reads"].items()
        if key.startswith(CHOICE_KEY_PREFIX)
    )


def read_completions(rollout: Rollout) -> list[Completion]:
    return [
        Completion(tokens=tokens, text=text, finish_reason=reason) for tokens, text, reason in rollout["completions"]
    ]


def read_episode(rollout: Rollout) -> Episode:
    return Episode(
        request=rollout["prompt"],
        turns=tuple(map(read_turn, rollout["turns"])),
        answer=rollout["answer"],
        status=rollout["status"],
        truncated=rollout["truncated"],
        reward=rollout["reads"].get(REWARD_KEY),
        frame=rollout["cell"]["frame"],
        choice_probabilities=_read_choices(rollout),
    )


@dataclass(frozen=True)
class CellRollouts:
    """One rollout per item of a table, all from the log `log_name` and from one runtime."""

    log_name: str
    rollouts: list[Rollout]

    @cached_property
    def reference(self) -> LogReference:
        content = [[r["prompt"], r["turns"], r["answer"], r["reads"]] for r in self.rollouts]
        return LogReference(
            log_name=self.log_name,
            digest=hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest(),
            run_ids=tuple(sorted({rollout["run"] for rollout in self.rollouts})),
            runtime_id=self.rollouts[0]["setting"],
        )


class RolloutLog:
    """One cell's log file. Truncated and corrupt lines are skipped, so their rollouts are generated again.

    Attributes:
        corrupt_line_count: The number of complete lines that fail their checksum or validation.
    """

    def __init__(self, runs_directory: Path, name: str) -> None:
        self.name = name
        self.path = runs_directory / name
        self.rollouts: list[Rollout] = []
        self.corrupt_line_count = 0
        content = self.path.read_bytes() if self.path.exists() else b""
        self._size = len(content)
        for line in content.splitlines():
            self._read_line(line)

    def _read_line(self, line: bytes) -> None:
        if not line.endswith(_format_checksum(line[:-CHECKSUM_LENGTH])):
            if CHECKSUM_PATTERN.fullmatch(line[-CHECKSUM_LENGTH:]):
                self.corrupt_line_count += 1
        elif not line.startswith(b'{"format": %d,' % LOG_FORMAT):
            raise VerdictsError(f"{self.path} was written by a newer pytest-verdicts. Upgrade to read it.")
        else:
            try:
                self.rollouts.append(ROLLOUT_ADAPTER.validate_json(line))
            except ValidationError:
                self.corrupt_line_count += 1

    def is_stale(self) -> bool:
        """Return whether another process has changed the file's size since this object read or wrote it."""
        return self._size != (self.path.stat().st_size if self.path.exists() else 0)

    def append(self, *rollouts: Rollout) -> None:
        bodies = (json.dumps(rollout).encode().removesuffix(b"}") for rollout in rollouts)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            if file.read(1) not in (b"", b"\n"):  # a crash left a truncated line
                file.write(b"\n")
            file.write(b"".join(body + _format_checksum(body) + b"\n" for body in bodies))
            self._size = file.tell()
        self.rollouts += rollouts

    @property
    def runtime_ids(self) -> list[str]:
        return list(dict.fromkeys(rollout["setting"] for rollout in self.rollouts))

    def get_rollouts_for_runtime(self, runtime_id: str) -> dict[str, Rollout]:
        return _index_by_item(rollout for rollout in self.rollouts if rollout["setting"] == runtime_id)

    def get_recorded_rollouts(self, reference: LogReference, items: Sequence[str]) -> CellRollouts | None:
        """Return the rollouts of `items` from the runs in `reference`, or None if an item has none.

        A rollout that is missing from those runs is taken from another run in the same runtime.
        """
        recorded = _index_by_item(rollout for rollout in self.rollouts if rollout["run"] in reference.run_ids)
        rollouts = self.get_rollouts_for_runtime(reference.runtime_id) | recorded
        if not items or not rollouts.keys() >= set(items):
            return None
        return CellRollouts(self.name, [rollouts[item] for item in items])


def load_recorded_episodes(runs_directory: Path, reference: LogReference | None, items: Sequence[str]) -> list[Episode]:
    """Return the episodes of `items` that `reference` names, or none if their log is absent or has another digest."""
    logged = reference and RolloutLog(runs_directory, reference.log_name).get_recorded_rollouts(reference, items)
    if not reference or not logged or logged.reference.digest != reference.digest:
        return []
    return [read_episode(rollout) for rollout in logged.rollouts]


def _index_by_item(rollouts: Iterable[Rollout]) -> dict[str, Rollout]:
    """Return the first of `rollouts` for each item."""
    return {rollout["item"]: rollout for rollout in reversed(list(rollouts))}


def _format_checksum(body: bytes) -> bytes:
    return b', "check": "%s"}' % hashlib.sha256(body).hexdigest()[:16].encode()
