"""The values that callers give and get."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NotRequired, Required, TypeAlias, TypedDict

Cid: TypeAlias = str
Blocks: TypeAlias = dict[Cid, bytes]
Message: TypeAlias = dict[str, Any]
Effect: TypeAlias = Literal["read", "idempotent", "write"]
State: TypeAlias = Literal[
    "idle", "model", "tools", "approval", "unknown", "children", "check", "finished", "halted", "observed", "program"
]


def is_raw(cid: Cid) -> bool:
    """Whether a CID names a raw block, and not a structured one. Its first letters hold the codec."""
    return cid.startswith("bafk")


class Payload(NamedTuple):
    """A reference to someone else's bytes. `size` includes the salt, whose length is `salt`."""

    cid: Cid
    size: int
    salt: int


class Tool(TypedDict, total=False):
    """A tool as the model and the rules see it. `parameters` is a JSON Schema, or its text.

    The `place` of a wasm tool is `{"module": its bytes}`. A tool that comes with the rules needs only its
    name and the place `builtin`.
    """

    name: Required[str]
    description: str
    parameters: str | Mapping[str, Any]
    effect: Effect
    place: Literal["external", "local", "builtin"] | Mapping[Literal["module"], bytes | Payload]
    ask: bool
    deduplicate: bool
    mcp: bool


class Plane(TypedDict, total=False):
    """One part of memory. `initial` is the text of a JSON object."""

    name: Required[str]
    read_only: bool
    initial: str | None


class Price(TypedDict):
    """The cost of a million tokens, in millionths of a currency.

    Input that is read from the provider's cache, or written to it, costs `input` unless it has a price of its own.
    """

    input: int
    output: int
    cache_read: NotRequired[int]
    cache_write: NotRequired[int]


class Persona(TypedDict, total=False):
    """A prompt in place of the agent's, and what is offered with it. `tools` are names; `None` is all."""

    name: Required[str]
    title: str
    description: str
    prompt: str
    tools: Sequence[str] | None
    mcp: bool
    memory: bool


class Policy(TypedDict, total=False):
    """A section of the prompt under every persona. With `tool`, it appears only while that tool is visible."""

    text: Required[str]
    tool: str | None


class Outside(TypedDict, total=False):
    """The gates of an outside loop: a run whose program owns the prompt and the loop. Its spec needs `planes=[]`.

    Every call of a tool in `ask` needs approval. `effects` overrides the effect that the program declares.
    """

    ask: Sequence[str]
    effects: Mapping[str, Effect]


class Spec(TypedDict, total=False):
    """Everything about an agent that is stamped when a run starts. With no planes, memory is off.

    `output_schema` is a JSON Schema, or its text, which a final answer must fit.
    """

    name: str
    prompt: str
    model: str
    mode: Literal["chat", "task", "auto"]
    limits: Mapping[str, int]
    tools: Sequence[Tool]
    planes: Sequence[Plane]
    price: Price | None
    check: bool
    erasable: bool
    observed: str | None
    personas: Sequence[Persona]
    persona: str | None
    default_persona: str | None
    policies: Sequence[Policy]
    context_tokens: int | None
    child: bool
    outside: Outside | None
    output_schema: str | Mapping[str, Any] | None


class Context(TypedDict):
    """What the model is to be shown, in OpenAI's form."""

    messages: list[Message]
    tools: list[dict[str, Any]]


@dataclass(frozen=True)
class Call:
    """An open call. Run it only while it is `ready`; `key` is the same on every attempt."""

    id: str
    name: str
    arguments: str
    key: str
    state: Literal["ready", "queued", "approval", "unknown"]
    effect: Effect


@dataclass(frozen=True)
class Status:
    """What a run waits for. `reason` is the limit that halted it, or `repeated_failure`.

    With `wants_summary` the next reply is taken as a summary. `children` maps the id of each child that
    is to be run to the root at which its chain starts.
    """

    step: int
    root: Cid
    state: State
    text: str | None
    reason: str | None
    calls: list[Call]
    definition: Cid
    replies: int
    needs_adoption: bool
    wants_summary: bool
    children: dict[str, Cid]

    @classmethod
    def from_abi(cls, status: Mapping[str, Any]) -> "Status":
        """Reads the answer of the `status` op."""
        reason = status["halt"]
        if isinstance(reason, dict):
            reason = reason["budget"]["limit"] if "budget" in reason else reason["unmetered"]
        calls = [Call(**{name: call[name] for name in Call.__annotations__}) for call in status["calls"]]
        plain = {name: status[name] for name in cls.__annotations__ if name != "reason"}
        return cls(**{**plain, "reason": reason, "calls": calls, "children": dict(status["children"])})
