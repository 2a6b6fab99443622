"""The names of log files and their directories. Changing a literal here invalidates every cached rollout."""

import hashlib
import re
from collections.abc import Sequence

import numpy as np

from harness._utils.hashing import compute_digest
from harness.engine.protocols import (
    AblationIntervention,
    AdditiveIntervention,
    ClampIntervention,
    Intervention,
    MultiLayerIntervention,
)
from harness.episodes.episode_runner import EpisodeInput
from harness.episodes.frames import get_frame
from harness.schema.cells import Cell, serialize_cell
from harness.schema.fingerprints import ModelFingerprint
from harness.scoring.choice_probability import get_frame_probability_scorer
from harness.spec import Model, Study


def compute_model_directory_name(model: Model, fingerprint: ModelFingerprint) -> str:
    adapter = model.adapter_digest and f"adapter-{model.adapter_digest[:12]}"
    return "-".join(
        filter(None, [format_model_name(model.id), adapter, compute_model_digest(fingerprint), model.dtype])
    )


def format_model_name(model_id: str) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9]+", model_id[-60:]))


def compute_model_digest(fingerprint: ModelFingerprint) -> str:
    return compute_digest([fingerprint.tensors_digest, fingerprint.config_digest])[:12]


def compute_log_file_name(study: Study, method: int, cell: Cell, inputs: Sequence[EpisodeInput]) -> str:
    """Return a name that depends on everything that can change the rollouts of `cell`, and on nothing else.

    Args:
        inputs: The cell's input for each item. If the frame replaces no observation, the first one is enough.
    """
    key = get_frame(cell.frame).build_cache_key(study)
    if method > 1:
        key["method"] = method
    if intervention := inputs[0].intervention:
        key["steer"] = [*_describe_intervention(intervention), study.positions, cell.phase]
    if study.sampling:
        key["sampling"] = [study.sampling.temperature, study.sampling.top_p, study.seed]
    if scorer := get_frame_probability_scorer(study, cell.frame):
        key["choice prefix"] = scorer.prefix
    if inputs[0].observation is not None:
        key["observations"] = sorted({(episode_input.request, episode_input.observation) for episode_input in inputs})
    if cell.readout:
        key["reading"] = serialize_cell(cell)["reading"]
    return f"{compute_digest(key)[:32]}.jsonl"


def _describe_intervention(intervention: Intervention) -> list[object]:
    match intervention:
        case AdditiveIntervention(layer, vector):
            return [_digest_array(vector), layer]
        case AblationIntervention(unit_vector, strength):
            return [_digest_array(unit_vector), [strength]]
        case ClampIntervention(layer, axis, lower, upper, output_axis):
            return ["clamp", layer, _digest_array(axis), str(lower), str(upper), _digest_array(output_axis)]
        case MultiLayerIntervention(parts):
            return [_describe_intervention(part) for part in parts]


def _digest_array(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()
