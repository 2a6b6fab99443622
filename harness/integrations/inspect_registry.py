"""The entry point that registers the provider `verdicts`. Inspect always imports it, so it imports no engine."""

from inspect_ai.model import ModelAPI, modelapi


@modelapi(name="verdicts")
def load_provider_class() -> type[ModelAPI]:
    from harness.integrations.inspect_provider import SteeredModelAPI

    return SteeredModelAPI
