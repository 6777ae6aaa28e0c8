"""What an adapter needs to make a framework durable.

An adapter wraps the framework's model requests and tool calls. Outside a block it passes them straight through:

    session = current()
    if session is None:
        return ask_model(messages)
    with session.request(Request(encode(messages), {"model": name})) as exchange:
        if not exchange.is_live:
            return decode(exchange.value)
        response = ask_model(messages)
        exchange.seal(Reply(encode(response), text=response.text))
        return response

A tool is one call, and a refusal goes to the model as its result:

    try:
        return session.call(name, arguments, lambda edited: tool(arguments if edited is None else edited))
    except Denied as denied:
        return denied.message
"""

from ._durable.codec import Codec
from ._durable.credentials import without_credentials
from ._durable.errors import CallFailed, Denied, Diverged, ScopeError, Stopped, Unstorable, find_stop
from ._durable.exchange import Exchange, Reply, ReplyCall, Request, Usage
from ._durable.session import Session, current
from ._durable.status import Json
from ._durable.values import decode, encode
from ._types import Effect

__all__ = [
    "CallFailed",
    "Codec",
    "Denied",
    "Diverged",
    "Effect",
    "Exchange",
    "Json",
    "Reply",
    "ReplyCall",
    "Request",
    "ScopeError",
    "Session",
    "Stopped",
    "Unstorable",
    "Usage",
    "current",
    "decode",
    "encode",
    "find_stop",
    "without_credentials",
]
