"""Builds a named model for a replay, which sends nothing to the provider and so must not need its key."""

from typing import Any

from pydantic_ai import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class


def infer_model_for_replay(model_id: str) -> Model:
    return infer_model(model_id, provider_factory=_infer_provider)


def _infer_provider(name: str) -> Provider[Any]:
    try:
        return infer_provider(name)
    except UserError as missing_setting:
        provider_class: Any = infer_provider_class(name)
        try:
            provider: Provider[Any] = provider_class(api_key="not-used-in-a-replay")
        except (TypeError, UserError):
            raise missing_setting from None
        return provider
