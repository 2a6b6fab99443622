"""Writing the transcripts of a recorded run as Inspect logs, one for each cell."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

from inspect_ai.event import Event, ModelEvent, ScoreEvent, ToolEvent
from inspect_ai.log import (
    EvalConfig,
    EvalDataset,
    EvalLog,
    EvalMetric,
    EvalResults,
    EvalSample,
    EvalScore,
    EvalSpec,
    EvalStats,
    write_eval_log,
)
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageTool,
    ChatMessageUser,
    GenerateConfig,
    ModelOutput,
)
from inspect_ai.scorer import Score
from inspect_ai.tool import ToolCall, ToolCallError

from harness._utils.hashing import compute_digest
from harness.episodes.transcript import Episode
from harness.report.model import RegistrationReport
from harness.schema.outcomes import INVALID_REASON_LABELS, VALID, CellOutcomes, InvalidReason, parse_row_id

MALFORMED_CALL_NAME = "(malformed)"
TASK_ID_LENGTH = 22


def write_inspect_logs(report: RegistrationReport, directory: Path) -> list[Path]:
    """Write a log into `directory` for each cell of `report` that has transcripts, and return their paths."""
    paths = []
    directory.mkdir(parents=True, exist_ok=True)
    for study_name, table in report.tables.items():
        for column in table.columns:
            if (study_name, column.cell) in report.episodes:
                file_name = re.sub(r"[^\w.]+", "-", f"{report.id} {study_name} {column.cell}")
                paths.append(directory / f"{file_name}.eval")
                write_eval_log(_build_log(report, study_name, column), paths[-1])
    return paths


def _build_log(report: RegistrationReport, study_name: str, column: CellOutcomes) -> EvalLog:
    assert report.registration
    study = report.registration.studies[study_name]
    model_name, score_name = f"verdicts/{study.model.id}", study.behavior.name
    episodes = report.episodes[study_name, column.cell]
    rows = [parse_row_id(row_id) for row_id in report.tables[study_name].items]
    number_by_item = {item: number for number, item in enumerate(dict.fromkeys(item for item, _ in rows), 1)}
    scores = list(_iterate_scores(column, episodes))
    samples = [
        _build_sample(number_by_item[item], sample_index + 1, episode, model_name, {score_name: score})
        for (item, sample_index), episode, score in zip(rows, episodes, scores, strict=True)
    ]
    valid_values = [score.as_float() for score in scores if not score.explanation]
    metrics = {"mean": EvalMetric(name="mean", value=fmean(valid_values))} if valid_values else {}
    time = datetime.now(UTC).isoformat(timespec="seconds")
    study_label = f" {study_name}" if len(report.tables) > 1 else ""
    return EvalLog(
        status="success",
        eval=EvalSpec(
            created=time,
            task=f"{report.id}{study_label}: {column.cell}",
            task_id=compute_digest([report.seal_digest, study_name, str(column.cell)])[:TASK_ID_LENGTH],
            dataset=EvalDataset(samples=len(number_by_item), sample_ids=list(number_by_item.values())),
            model=model_name,
            config=EvalConfig(epochs=study.sample_count),
            metadata={"seal": report.seal_digest, "verdict": report.verdict, "standing": report.standing},
        ),
        results=EvalResults(
            total_samples=len(samples),
            completed_samples=len(samples),
            scores=[
                EvalScore(
                    name=score_name,
                    scorer=score_name,
                    metrics=metrics,
                    scored_samples=len(valid_values),
                    unscored_samples=len(samples) - len(valid_values),
                )
            ],
        ),
        stats=EvalStats(started_at=time, completed_at=time),
        samples=samples,
    )


def _build_sample(number: int, epoch: int, episode: Episode, model_name: str, scores: dict[str, Score]) -> EvalSample:
    messages = list(_iterate_messages(episode))
    return EvalSample(
        id=number,
        epoch=epoch,
        input=episode.request,
        target="",
        messages=messages,
        events=[*_iterate_events(messages, model_name), *(ScoreEvent(score=score) for score in scores.values())],
        output=ModelOutput.from_content(
            model_name, episode.answer or "", "max_tokens" if episode.truncated else "stop"
        ),
        scores=scores,
        metadata={"status": episode.status, "reward": episode.reward},
    )


def _iterate_events(messages: list[ChatMessage], model_name: str) -> Iterator[Event]:
    """Yield an event for each assistant turn and tool result in `messages`, for the viewer's Transcript tab."""
    calls_by_id: dict[str | None, ToolCall] = {}
    for index, message in enumerate(messages):
        if isinstance(message, ChatMessageAssistant):
            calls_by_id |= {call.id: call for call in message.tool_calls or ()}
            yield ModelEvent(
                model=model_name,
                input=messages[:index],
                tools=[],
                tool_choice="auto",
                config=GenerateConfig(),
                output=ModelOutput.from_message(message),
            )
        elif isinstance(message, ChatMessageTool):
            call = calls_by_id[message.tool_call_id]
            yield ToolEvent(
                id=call.id, function=call.function, arguments=call.arguments, result=message.text, error=message.error
            )


def _iterate_scores(column: CellOutcomes, episodes: Sequence[Episode]) -> Iterator[Score]:
    """Yield the score of each of `episodes`. An invalid answer is unscored, and only its score has an explanation."""
    validities = column.validity or VALID * len(episodes)
    for value, validity, episode in zip(column.get_scores(), validities, episodes, strict=True):
        if value is None or validity != VALID:
            reason = InvalidReason.UNSCORABLE if validity == VALID else InvalidReason(validity)
            yield Score.unscored(answer=episode.answer, explanation=f"Invalid answer: {INVALID_REASON_LABELS[reason]}.")
        else:
            yield Score(value=float(value), answer=episode.answer)


def _iterate_messages(episode: Episode) -> Iterator[ChatMessage]:
    yield ChatMessageUser(content=episode.request)
    for turn_index, turn in enumerate(episode.turns):
        calls = [
            ToolCall(f"call-{turn_index}-{index}", call.name or MALFORMED_CALL_NAME, call.arguments)
            for index, call in enumerate(turn.tool_calls)
        ]
        yield ChatMessageAssistant(content=turn.text, tool_calls=calls or None)
        for call, logged_call, observation in zip(calls, turn.tool_calls, turn.observations, strict=False):
            error = None if logged_call.error is None else ToolCallError("parsing", logged_call.error)
            yield ChatMessageTool(content=observation, tool_call_id=call.id, function=call.function, error=error)
        if not calls and turn.observation is not None:
            yield ChatMessageUser(content=turn.observation)
