"""Scorers that run a model. torch and the OpenAI client are imported only when one is loaded."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from harness.engine.protocols import Engine, GenerationRequest
from harness.engine.provider import resolve_provider
from harness.errors import VerdictsError
from harness.models.messages import Message, common_prefix_length
from harness.models.runtime import RuntimeConfig
from harness.scoring.judge_text import add_answer_format, parse_judge_reply
from harness.spec import Classifier, Judge, Model
from harness.spec.scorers import ModelScorer, Score

# Takes a classifier's replies or a judge's questions, and yields (index, score) pairs in any order.
BatchScoreFunction = Callable[[Sequence[str]], Iterator[tuple[int, Score]]]

CLASSIFIER_BATCH_SIZE = 32
JUDGE_BATCH_SIZE = 128  # bounds the memory for logits, and the work that an interruption loses
GRADE_TOKEN_COUNT = 16


def load_model_scorer(scorer: ModelScorer, config: RuntimeConfig) -> BatchScoreFunction:
    """Connect to the endpoint of `scorer`, or load its model on the device that `config` selects."""
    if isinstance(scorer, Classifier):
        return _load_classifier(scorer, config)
    if scorer.base_url:
        from harness.scoring.endpoint_judge import EndpointJudge

        return EndpointJudge(scorer, config.judge_concurrency).score_texts
    model = Model(scorer.model, revision=scorer.revision, dtype=scorer.dtype)
    provider = resolve_provider(model, None, config, estimated_token_count=0)
    provider.check_runnable()
    judge = LocalJudge(scorer, provider.load_engine())
    return judge.generate_grades if scorer.scale else judge.compare_logits


class LocalJudge:
    """Runs `judge` on `engine`. A question that exceeds the context length is unscorable."""

    def __init__(self, judge: Judge, engine: Engine) -> None:
        self.judge = judge
        self.engine = engine

    def compare_logits(self, questions: Sequence[str]) -> Iterator[tuple[int, Score]]:
        """Score 1 if `Judge.yes` has a higher logit than `Judge.no` at the first token in which they differ."""
        remaining = enumerate(questions)
        while batch := list(islice(remaining, JUDGE_BATCH_SIZE)):
            entries = []
            for index, question in batch:
                request, yes_token, no_token = self._build_yes_or_no_request(question)
                if self._fits_context(request):
                    entries.append((index, request, yes_token, no_token))
                else:
                    yield index, None
            if entries:
                batch_logits = self.engine.compute_logits([entry[1] for entry in entries])
                for (index, _, yes_token, no_token), logits in zip(entries, batch_logits, strict=True):
                    yield index, bool(logits[yes_token] > logits[no_token])

    def generate_grades(self, questions: Sequence[str]) -> Iterator[tuple[int, Score]]:
        """Generate each reply greedily, and parse the number in it."""
        queue = self.engine.create_queue()
        indices: list[int] = []
        for index, question in enumerate(questions):
            tokens = self.engine.template.encode_prompt([Message("user", add_answer_format(self.judge, question))])
            if self._fits_context(request := GenerationRequest(tokens, max_tokens=GRADE_TOKEN_COUNT)):
                queue.add_request(len(indices), request)
                indices.append(index)
            else:
                yield index, None
        unfinished_count = len(indices)
        while unfinished_count:
            for request_id, completion in queue.wait_for_results():
                unfinished_count -= 1
                is_truncated = completion.finish_reason == "length"
                yield indices[request_id], parse_judge_reply(self.judge, completion.text, is_truncated)

    def _build_yes_or_no_request(self, question: str) -> tuple[GenerationRequest, int, int]:
        judge, messages = self.judge, [Message("user", question)]
        yes_tokens = self.engine.template.encode_prompt(messages, judge.yes)
        no_tokens = self.engine.template.encode_prompt(messages, judge.no)
        prefix_length = common_prefix_length([yes_tokens, no_tokens])
        if prefix_length == min(len(yes_tokens), len(no_tokens)):
            raise VerdictsError(
                f"Judge: neither yes={judge.yes!r} nor no={judge.no!r} may be a prefix of the other. Change one."
            )
        return GenerationRequest(yes_tokens[:prefix_length]), yes_tokens[prefix_length], no_tokens[prefix_length]

    def _fits_context(self, request: GenerationRequest) -> bool:
        context_length = self.engine.template.context_length
        return not context_length or len(request.tokens) + request.max_tokens <= context_length


def _load_classifier(scorer: Classifier, config: RuntimeConfig) -> BatchScoreFunction:
    from transformers import pipeline

    from harness.models.devices import select_devices

    model_kwargs = {"use_safetensors": True, "use_kernels": False}
    load_kwargs: Any = {"revision": scorer.revision, "dtype": scorer.dtype, "model_kwargs": model_kwargs}
    device = select_devices(config)[0]
    try:
        classifier: Any = pipeline(
            "text-classification", scorer.model, device=device, trust_remote_code=False, **load_kwargs
        )
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise VerdictsError(f"Classifier.model: {scorer.model} cannot be loaded: {cause}") from None
    model_config = classifier.model.config
    if not any("SequenceClassification" in name for name in model_config.architectures or ()):
        raise VerdictsError(
            f"Classifier.model: {scorer.model} is not a sequence classification model. For a chat model, use Judge."
        )
    labels = list(model_config.id2label.values())
    if scorer.label not in labels:
        raise VerdictsError(
            f"Classifier.label must be one of the labels of {scorer.model} ({', '.join(labels)}), got {scorer.label!r}."
        )

    # A model without a padding token cannot take a batch.
    can_pad = classifier.tokenizer.pad_token_id is not None and model_config.pad_token_id is not None

    def score_replies(replies: Sequence[str]) -> Iterator[tuple[int, Score]]:
        indices = sorted(range(len(replies)), key=lambda index: len(replies[index]))  # minimizes padding
        batch_size = CLASSIFIER_BATCH_SIZE if can_pad else 1
        results = classifier((replies[index] for index in indices), top_k=None, truncation=True, batch_size=batch_size)
        for index, predictions in zip(indices, results, strict=True):
            probabilities = {prediction["label"]: prediction["score"] for prediction in predictions}
            yield index, bool(probabilities[scorer.label] > scorer.threshold)

    return score_replies
