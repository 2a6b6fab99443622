"""A judge behind an OpenAI-compatible endpoint, called through the official client."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice

import openai

from harness.errors import VerdictsError, summarize_error
from harness.scoring.judge_text import add_answer_format, parse_judge_reply
from harness.sealed_code.credentials import REDACTED
from harness.spec.scorers import Judge, Score

MAX_RETRIES = 6  # the client backs off exponentially, or for as long as a Retry-After header says
REQUEST_TIMEOUT_SECONDS = 120
UNSET_API_KEY = "unset"  # the client requires a key, and a local server ignores it
# These codes reject one reply and not the judge, so a rerun would fail in the same way.
UNSCORABLE_ERROR_CODES = ("content_filter", "content_policy_violation", "context_length_exceeded")


class EndpointJudge:
    """Sends the questions of `judge`, at most `concurrency` at a time."""

    def __init__(self, judge: Judge, concurrency: int) -> None:
        self.judge = judge
        self.concurrency = concurrency
        self._api_key = os.environ.get(judge.api_key_variable, "").strip()
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise VerdictsError(f"Judge: set {judge.api_key_variable} to one line of ASCII text.")
        self._client = openai.OpenAI(
            base_url=judge.base_url,
            api_key=self._api_key or UNSET_API_KEY,
            max_retries=MAX_RETRIES,
            timeout=REQUEST_TIMEOUT_SECONDS,
        )

    def score_texts(self, questions: Sequence[str]) -> Iterator[tuple[int, Score]]:
        """Yield the index and score of each of `questions` as its reply arrives.

        Raises:
            VerdictsError: A request failed after its retries. The requests in progress are yielded first.
        """
        unsent = enumerate(questions)
        index_by_future: dict[Future[Score], int] = {}
        errors: list[BaseException] = []
        executor = ThreadPoolExecutor(self.concurrency)
        try:
            while True:
                for index, question in islice(unsent, 0 if errors else self.concurrency - len(index_by_future)):
                    index_by_future[executor.submit(self._request_score, question)] = index
                if not index_by_future:
                    break
                for future in wait(index_by_future, return_when=FIRST_COMPLETED).done:
                    index = index_by_future.pop(future)
                    if error := future.exception():
                        errors.append(error)
                    else:
                        yield index, future.result()
        finally:
            executor.shutdown(wait=False)  # Ctrl-C must not wait for a slow server
        if errors:
            raise errors[0]

    def _request_score(self, question: str) -> Score:
        try:
            response = self._client.chat.completions.create(
                model=self.judge.model,
                messages=[{"role": "user", "content": add_answer_format(self.judge, question)}],
                extra_body=self.judge.request_options,
            )
        except (openai.OpenAIError, ValueError) as error:
            if getattr(error, "code", None) in UNSCORABLE_ERROR_CODES:
                return None
            raise self._create_error(type(error).__name__, str(error)) from None
        try:
            choice = response.choices[0]  # the client does not validate a response
            reply = "" + (choice.message.content or "")
        except (AttributeError, LookupError, TypeError):
            raise self._create_error("a response that is not a chat completion", str(response)) from None
        return parse_judge_reply(self.judge, reply, is_truncated=choice.finish_reason == "length")

    def _create_error(self, cause: str, details: str) -> VerdictsError:
        judge = self.judge
        if self._api_key:
            details = details.replace(self._api_key, REDACTED)
        summary = f"Judge {judge.model} at {judge.base_url} failed with {cause}"
        return VerdictsError(
            f"{summary} ({summarize_error(Exception(details))}). Check base_url, the model's name, request_options and "
            f"{judge.api_key_variable} ({'set' if self._api_key else 'not set'}). For a rate limit, lower "
            "--verdicts-judge-concurrency. Rollouts and scores so far are kept.",
            summary=f"{summary}.",
        )
