"""How a model's response, or its failure, is sealed and read back."""

from dataclasses import dataclass

from pydantic_ai import ModelAPIError, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.durable_exec._model_error_codec import decode_model_error, encode_model_error
from pydantic_ai.output import StructuredOutputMode

from ..adapter import Json, Reply, ReplyCall, Usage

_UNRECORDED_BODY = "(the provider's message is not recorded)"
_NO_TOKENS = Usage(0, 0)


@dataclass(frozen=True)
class RecordedResponse:
    """`output_mode` is the mode in which a stream ran. A `FallbackModel` cannot tell that without making a request."""

    response: ModelResponse
    output_mode: StructuredOutputMode | None = None


def reply_for_response(recorded: RecordedResponse) -> Reply:
    response = recorded.response
    value = {"response": ModelMessagesTypeAdapter.dump_python([response], mode="json")[0]}
    if recorded.output_mode is not None:
        value["output_mode"] = recorded.output_mode
    counts = response.usage
    usage = Usage(counts.input_tokens, counts.output_tokens, counts.cache_read_tokens, counts.cache_write_tokens)
    return Reply(
        value,
        text=response.text,
        thinking=response.thinking,
        calls=[ReplyCall(call.tool_call_id, call.tool_name, call.args_as_json_str()) for call in response.tool_calls],
        # Pydantic AI counts zero when the provider reports nothing, and that must not pass for free under a budget.
        usage=usage if usage != _NO_TOKENS else None,
    )


def reply_for_failure(error: ModelAPIError) -> Reply:
    """Keeps the error's class and status. Its headers and text are left out, because they may quote the key."""
    encoded = encode_model_error(error) or encode_model_error(ModelAPIError(error.model_name, _UNRECORDED_BODY))
    assert encoded is not None, "Pydantic AI can encode its own base class"
    identifying = (error.model_name, getattr(error, "status_code", error.model_name))
    encoded["args"] = [argument if argument in identifying else _UNRECORDED_BODY for argument in encoded["args"]]
    kept_state = ("provider_error_code", "provider_error_type", "in_stream")
    encoded["state"] = {key: value for key, value in (encoded["state"] or {}).items() if key in kept_state}
    return Reply({"model": error.model_name, "error": encoded}, usage=_NO_TOKENS)


def read_reply(value: Json) -> RecordedResponse:
    """Returns the sealed response, or raises the sealed failure."""
    if "error" in value:
        raise decode_model_error(value["error"]) or ModelAPIError(value["model"], _UNRECORDED_BODY)
    [response] = ModelMessagesTypeAdapter.validate_python([value["response"]])
    assert isinstance(response, ModelResponse), "only responses are sealed"
    return RecordedResponse(response, value.get("output_mode"))
