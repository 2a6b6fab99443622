"""`verdicts pilot`: run a study on its tuning items alone, so that no outcome of its own items is exposed."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.episodes.frames import get_frame
from harness.episodes.frames.react import ContextFrame
from harness.ledger.resolve import ResolvedInputs
from harness.ledger.restore import prepare_for_writing
from harness.ledger.store import Ledger
from harness.registration.model import Registration
from harness.rollouts.log import CellRollouts, read_episode
from harness.rollouts.validity import classify_answers
from harness.runner.calibration import run_calibration
from harness.runner.engine_cache import EngineCache
from harness.runner.generation import RolloutsNotCachedError, check_generation, generate_rollouts, score_rollouts
from harness.runner.inputs import resolve_studies
from harness.runner.prepared_study import PreparedStudy
from harness.runner.prompt_check import check_registration_prompts
from harness.runner.record_writer import record_start, record_stop_on_error
from harness.schema.calibration import Calibration
from harness.schema.cells import REAL_DIRECTION, Cell
from harness.schema.outcomes import VALID, OutcomeTable
from harness.schema.pilot_preview import AgentCellPreview, ChatCellPreview, PilotPreview, SampleReply
from harness.scoring.coherence import is_coherent
from harness.spec import CHAT
from harness.stats.control_cells import add_control_cells, list_random_directions
from harness.stats.outcome_matrix import OutcomeMatrix


class PreviewOptions(NamedTuple):
    """`reply_count` is the number of chat replies to keep in each cell.

    If `has_all_bands`, the random directions run at every dose, and not only where calibration needs them.
    """

    reply_count: int = 1
    has_all_bands: bool = False


def preview_pilots(
    engines: EngineCache, ledger: Ledger, registration: Registration, inputs: ResolvedInputs, options: PreviewOptions
) -> Iterator[PilotPreview]:
    """Yield the preview of each study of `registration` that has tuning items."""
    ledger = prepare_for_writing(ledger)
    for study in resolve_studies(engines, ledger, registration, None, inputs):
        if not study.tuning_items:
            continue
        try:
            preview = _run_preview(registration, study, options, run_id=None)
        except RolloutsNotCachedError as error:
            check_registration_prompts(registration, [study])
            check_generation(study, error.cells, error.items)
            frames = [CHAT, *_list_agent_frames(registration, study)]
            start = record_start(ledger, registration.id, None, [study], (), inputs, tuning_frames=frames)
            with record_stop_on_error(ledger, start, [study]):
                preview = _run_preview(registration, study, options, start.digest)
        yield preview


def _run_preview(
    registration: Registration, study: PreparedStudy, options: PreviewOptions, run_id: str | None
) -> PilotPreview:
    """Calibrate `study` as a run does, and add the cells that the preview shows. `run_id` is as for generation."""
    calibrated = run_calibration(registration, study, None, run_id)
    calibration = calibrated.calibration
    chat_cells = _list_chat_cells(study, calibration, options.has_all_bands)
    chat = generate_rollouts(study, chat_cells, study.tuning_items, run_id, calibrated.runtime_id)
    table = score_rollouts(study, chat)
    shown_cells = [cell for cell in chat_cells if not cell.is_random]
    agent_cells = [
        cell for frame in _list_agent_frames(registration, study) for cell in _list_selected_cells(frame, calibration)
    ]
    agent = generate_rollouts(study, agent_cells, study.tuning_items, run_id, chat.runtime_id)
    return PilotPreview(
        title=f"{registration.id} ({study.name})" if len(registration.studies) > 1 else registration.id,
        item_count=len(study.tuning_items),
        calibration=calibration,
        layers=study.spec.layers or (calibration.layer or 0,),
        max_invalid_rate=study.spec.gates.unscorable,
        chat_cells=[
            _describe_chat_cell(registration, study, table, cell, chat.by_cell[cell], options.reply_count)
            for cell in sorted(shown_cells, key=lambda cell: (cell.is_steered, cell.layer, cell.dose))
        ],
        agent_cells=[
            AgentCellPreview(cell, _classify_unscored(study, cell, agent.by_cell[cell])) for cell in agent_cells
        ],
    )


def _list_agent_frames(registration: Registration, study: PreparedStudy) -> list[str]:
    """Return the frames besides chat, less those whose observations belong to the study's own items."""
    frames = dict.fromkeys(name for each in registration.list_instruments(study.name) for name in each.frames)
    return [name for name in frames if name != CHAT and not isinstance(get_frame(name), ContextFrame)]


def _list_selected_cells(frame: str, calibration: Calibration) -> list[Cell]:
    return [Cell(frame), *(Cell(frame, REAL_DIRECTION, calibration.layer, dose) for dose in calibration.doses)]


def _list_chat_cells(study: PreparedStudy, calibration: Calibration, has_all_bands: bool) -> list[Cell]:
    """Return the cells of the study's direction that calibration read or selected, with their controls."""
    columns = calibration.tuning_table.columns if calibration.tuning_table else ()
    cells = [column.cell for column in columns if not column.cell.ablate and not column.cell.readout]
    cells = [cell for cell in cells if cell.is_chat and (cell.is_random or cell.direction == REAL_DIRECTION)]
    cells += _list_selected_cells(CHAT, calibration)[1:]
    if has_all_bands or not study.spec.pilot:
        cells += add_control_cells([cell for cell in cells if not cell.is_random], list_random_directions(study.spec))
    return list(dict.fromkeys([Cell(CHAT), *cells]))


def _describe_chat_cell(
    registration: Registration,
    study: PreparedStudy,
    table: OutcomeTable,
    cell: Cell,
    logged: CellRollouts,
    reply_count: int,
) -> ChatCellPreview:
    columns = {column.cell: column for column in table.columns}
    scores, validity = columns[cell].get_scores(), columns[cell].get_validity()
    valid_scores = [score or 0 for score, flag in zip(scores, validity, strict=True) if flag == VALID]
    effect = band = None
    if cell.is_steered:
        controls = [each for each in add_control_cells([cell], list_random_directions(study.spec)) if each in columns]
        matrix = OutcomeMatrix.from_table(table.select_cells(controls), study.spec.arm, registration.method)
        effect = float(matrix.compute_effect(cell)[0]) if matrix.item_count else None
        band = float(matrix.compute_band(cell)[0]) if matrix.item_count and matrix.list_band_cells(cell) else None
    first_samples = list(zip(logged.rollouts, scores, strict=True))[:: study.spec.sample_count]
    replies = (SampleReply(r["prompt"], r["answer"], score) for r, score in first_samples[:reply_count])
    mean_score = sum(valid_scores) / len(valid_scores) if valid_scores else None
    return ChatCellPreview(cell, mean_score, effect, band, validity, tuple(replies))


def _classify_unscored(study: PreparedStudy, cell: Cell, logged: CellRollouts) -> str:
    """Return the validity of each rollout in `logged`, as if the scorer could score every one that it may read."""
    episodes = list(map(read_episode, logged.rollouts))
    coherent = "".join("1" if is_coherent(episode.answer, study.spec.coherence) else "0" for episode in episodes)
    return classify_answers(study.spec, get_frame(cell.frame), episodes, "0" * len(episodes), coherent)
