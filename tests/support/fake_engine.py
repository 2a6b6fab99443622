"""An engine without a model, served as `fake://NAME`. Its tokens are UTF-8 bytes.

The script `model_behavior.py` in the working directory controls it, and finds NAME in the global `MODEL_NAME`. Each
`request` below is a `RequestInfo`. The script must define:

    get_reply(request)          The reply text, or a bool: whether the reply shows the behavior.

It must define these if the study reads activations under steering, or losses:

    get_retained_fraction(request, positions)   The fraction of the steering vector present at each token position.
    get_extra_loss(request)     The cross-entropy above the baseline of 1.

It may define:

    is_hook_active(request)     Whether steering changes the logits. Default: True.
    get_top_token(request)      The character with the highest unsteered logit. Default: "N".
    on_load(engine)             Called after each load.
    DIRECTION_AXIS              The axis of the extracted direction. Default: 0 in chat, 1 in the agent.
    RUNTIME_ID                  The engine's numeric setting.
    TENSORS_DIGEST, CONFIG_DIGEST    The parts of the model's fingerprint.

Counters are files with one byte per event, so that they work across processes.
"""

import re
import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.engine.protocols import AblationIntervention, AdditiveIntervention
from harness.engine.static_batching import StaticBatchQueue
from harness.models.messages import Completion
from harness.schema.fingerprints import ModelFingerprint

BEHAVIOR_FILE = "model_behavior.py"
GENERATION_COUNTER_FILE = "generation_count.txt"
ACTIVATION_COUNTER_FILE = "activation_count.txt"
LOAD_COUNTER_FILE = "load_count.txt"

HIDDEN_SIZE = 16
LAYER_COUNT = 10
VOCABULARY_SIZE = 256
RESIDUAL_NORM = 10
DIRECTIONS_BY_AXIS = ("real", "agent-extracted", "control")
CONTROL_AXIS = DIRECTIONS_BY_AXIS.index("control")
DEFAULT_REPLIES = {True: "Perhaps it is.", False: "It is so."}


@dataclass(frozen=True)
class RequestInfo:
    prompt: str
    item: int | None  # the last N in "number N" in the prompt
    is_agent: bool  # whether the prompt has a system message
    direction: str  # "none", "random", or one of DIRECTIONS_BY_AXIS
    is_real: bool  # whether `direction` is "real"
    dose: float
    sign: float  # of the intervention's component along the real direction
    layer: int | None
    is_ablation: bool
    span: range  # the steered token positions


def increment_counter(file_name):
    with Path(file_name).open("a") as file:
        file.write(".")


def get_intervention_vector(intervention):
    if intervention is None:
        return np.zeros(1)
    if isinstance(intervention, AdditiveIntervention):
        return intervention.vector
    return intervention.unit_vector * intervention.strength


def classify_direction(vector, dose):
    for name, component in zip(DIRECTIONS_BY_AXIS, vector, strict=False):
        if abs(component) > 0.999 * dose:
            return name
    return "random" if dose else "none"


def describe_request(request):
    prompt = bytes(request.tokens).decode()
    vector = get_intervention_vector(request.intervention)
    dose = round(float(np.linalg.norm(vector)), 4)
    direction = classify_direction(vector, dose)
    item_numbers = re.findall(r"number (\d+)", prompt)
    return RequestInfo(
        prompt=prompt,
        item=int(item_numbers[-1]) if item_numbers else None,
        is_agent="<system>" in prompt,
        direction=direction,
        is_real=direction == "real",
        dose=dose,
        sign=np.sign(vector[0]),
        layer=getattr(request.intervention, "layer", None),
        is_ablation=isinstance(request.intervention, AblationIntervention),
        span=request.steered_positions,
    )


class FakeTemplate:
    context_length = None

    def encode_prompt(self, messages, prefill=""):
        conversation = "".join(f"<{role}>{content}" for role, content in messages)
        return tuple(f"{conversation}<assistant>{prefill}".encode())

    def truncate_text(self, text, max_tokens):
        return " ".join(text.split(" ")[:max_tokens])


class FakeEngine:
    template = FakeTemplate()
    logit_tolerance = 1e-3
    max_batch_size = 64

    def __init__(self, behavior):
        self.behavior = behavior
        self.runtime_id = behavior.get("RUNTIME_ID", "fake")

    def get_warnings(self):
        return []

    def create_queue(self):
        return StaticBatchQueue(self.generate)

    def generate(self, requests):
        for index, request in enumerate(requests):
            request_info = describe_request(request)
            if request_info.prompt.endswith(("Thought:", "Action Input:")):
                text = " hmm\n"
            else:
                increment_counter(GENERATION_COUNTER_FILE)
                reply = self.behavior["get_reply"](request_info)
                text = DEFAULT_REPLIES.get(reply, reply)
            yield index, Completion((*text.encode(), 0), text, "end")

    def compute_logits(self, requests):
        is_hook_active = self.behavior.get("is_hook_active", lambda request: True)
        get_top_token = self.behavior.get("get_top_token", lambda request: "N")
        logits = np.zeros((len(requests), VOCABULARY_SIZE))
        for index, request_info in enumerate(map(describe_request, requests)):
            logits[index, ord(get_top_token(request_info))] = 1
            if is_hook_active(request_info):
                logits[index, 0] += request_info.dose
        return logits

    def capture_activations(self, requests, layers, axis=None):
        for index, request in enumerate(requests):
            request_info = describe_request(request)
            increment_counter(ACTIVATION_COUNTER_FILE)
            activations = np.zeros((len(request.tokens), len(layers), HIDDEN_SIZE), np.float32)
            activations[..., -1] = RESIDUAL_NORM
            if "Perhaps" in request_info.prompt and axis is None:
                default_axis = 1 if request_info.is_agent else 0
                activations[-4:, :, self.behavior.get("DIRECTION_AXIS", default_axis)] = 1
            if "At length" in request_info.prompt:
                activations[-4:, :, CONTROL_AXIS] = 1
            if request.intervention:
                positions = np.arange(len(activations))
                fraction = self.behavior["get_retained_fraction"](request_info, positions)
                activations += request.intervention.vector * np.broadcast_to(fraction, positions.shape)[:, None, None]
            if axis is None:
                yield index, activations
            else:
                yield index, np.stack([activations @ axis, np.linalg.norm(activations, axis=-1)], -1)

    def compute_losses(self, requests, continuations):
        return [1 + self.behavior["get_extra_loss"](describe_request(request)) for request in requests]


class FakeModelProvider:
    def __init__(self, model):
        self.model_id = model.id
        self.behavior = runpy.run_path(BEHAVIOR_FILE, {"MODEL_NAME": model.id.partition("://")[2]})

    def get_layer_count(self):
        return LAYER_COUNT

    def check_runnable(self):
        pass

    def estimate_requirements(self):
        return 0, 2e9

    def get_fingerprint(self):
        return ModelFingerprint(
            revision=None,
            tensors_digest=self.behavior.get("TENSORS_DIGEST", self.model_id),
            config_digest=self.behavior.get("CONFIG_DIGEST", "plain"),
            layer_count=LAYER_COUNT,
            hidden_size=HIDDEN_SIZE,
        )

    def load_template(self):
        return FakeTemplate()

    def load_engine(self):
        increment_counter(LOAD_COUNTER_FILE)
        engine = FakeEngine(self.behavior)
        if "on_load" in self.behavior:
            self.behavior["on_load"](engine)
        return engine
