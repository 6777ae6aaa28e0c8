"""A run in RAM, moved one event at a time."""

import json
import secrets
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, Self, cast

from ._attachment import Attachment, Source, read_attachments
from ._bundle import Bundle
from ._chain import read_chain
from ._context import Splicer
from ._definition import Definition, define, minify, tool_in_abi_form
from ._errors import EngineError, GuestError, MissingBlocks, ResealError
from ._guest import Guest, Session, from_wire, reading_answer
from ._observed import latest_request
from ._replay import read_spec, replay
from ._types import Blocks, Cid, Context, Payload, Spec, Status, Tool

_SALT_BYTES = 16
# A guest that knows no later rules is of release 1.
_RELEASE_1_RULES = 1


class Run:
    """A head that moves along a chain. Make one with `start`, `restore` or `from_bundle`.

    A method that takes an event returns the new status, or raises `ResealError` and changes nothing.
    `root` is the head, `blocks` holds the chain, and calls take their keys from `id`. Use a run
    from one thread at a time.
    """

    def __init__(self, root: Cid, blocks: Blocks, run_id: str, erased: Collection[Cid], guest: Guest | None) -> None:
        self.root, self.blocks, self.id = root, blocks, run_id
        self._erased, self._guest = dict.fromkeys(erased), guest
        # The stock guest reads and hashes blocks, so that another guest never vouches for its own.
        self._stock = Session(blocks)
        self._agent: Session | None = None
        self._specs: dict[Cid, Any] = {}
        self._planned: Cid | None = None
        self._is_from_audit_bundle = False
        self._plan: dict[str, Any] = {"entries": [], "tools": []}
        self._status = self._read_status(root)

    @classmethod
    def start(cls, agent: Spec | Definition, *, guest: Guest | None = None) -> Self:
        """Seals step 0 of an agent."""
        definition = agent if isinstance(agent, Definition) else define(agent)
        blocks = dict(definition.blocks)
        sealed = Session(blocks, guest).call("start", definition.cid)
        return cls(_keep(sealed, blocks, guest), blocks, secrets.token_hex(16), (), guest)

    @classmethod
    def restore(
        cls,
        root: Cid,
        blocks: Mapping[Cid, bytes],
        *,
        run_id: str | None = None,
        erased: Collection[Cid] = (),
        guest: Guest | None = None,
    ) -> Self:
        """Goes on from `root`, as the run `run_id`.

        Without a `run_id` this is a fork: it gets a new id, and gives up the calls that the original may run.
        """
        run = cls(root, dict(blocks), secrets.token_hex(16) if run_id is None else run_id, erased, guest)
        if run_id is None and run.status().needs_adoption:
            run.feed("adopt")
        return run

    @classmethod
    def from_bundle(cls, bundle: Bundle | bytes, *, allow_erased: bool = False, guest: Guest | None = None) -> Self:
        """Verifies a bundle, and forks its run at its head."""
        bundle = bundle if isinstance(bundle, Bundle) else Bundle.read(bundle)
        if bundle.erased and not allow_erased:
            raise ResealError("erased", "the bundle claims erased payloads; pass allow_erased=True to accept that")
        if divergence := replay(bundle, guest=guest).divergence:
            raise ResealError("unverified", f"the bundle does not verify: {divergence}")
        run = cls.restore(bundle.root, bundle.blocks, erased=bundle.erased, guest=guest)
        run._is_from_audit_bundle = bundle.journal is not None
        return run

    def bundle(self) -> Bundle:
        """The chain up to the head, ready to be written. It is a plain bundle, since a run in memory has no journal."""
        # Carrying the original's journal would pass this fork off as the run for which its approvals were signed.
        if self._is_from_audit_bundle:
            advice = "copy an audit bundle with Bundle.read(data).to_bytes(), or continue it with `reseal import`"
            warnings.warn(f"this fork's bundle lacks the journal of the original; {advice}", stacklevel=2)
        return Bundle.gather(self.root, self.blocks, erased=self._erased)

    def status(self) -> Status:
        """What the run waits for."""
        return self._status

    def spec(self) -> Spec:
        """The definition in force."""
        return cast(Spec, self._stock.call("spec", self._status.definition))

    def bind(self, tools: Iterable[Tool]) -> None:
        """Checks that `tools` are exactly the stamped ones. Do this before running a stranger's calls."""
        tools_given = [tool_in_abi_form(tool, self._stock) for tool in tools]
        self._stock.call("bind", {"definition": self._status.definition, "tools": tools_given})

    def memory(self) -> str:
        """The memory object as canonical JSON. It is text, so that numbers keep their digits."""
        return str(self._stock.call("memory", self.root))

    def context(self) -> Context:
        """The messages and tools of the next request. A reply whose calls are open is not yet among them."""
        unread = read_chain(self._stock, self.root, self._planned)
        plan = self._stock.call("context", {"root": self.root, "since": self._planned}, supply=unread)
        if plan["extends"]:
            plan.update(entries=self._plan["entries"] + plan["entries"], tools=self._plan["tools"])
        # No later plan can extend one that has open calls, or that asks for a summary.
        if not plan["pending"] and not self._status.wants_summary:
            self._planned, self._plan = self.root, plan
        return Splicer(self.blocks, self._erased).context(plan, self._observed_request())

    def transcript(self) -> Context:
        """Every message since step 0, summarised ones and a reply whose calls are open included."""
        plan = self._stock.call("transcript", self.root, supply=read_chain(self._stock, self.root))
        splicer = Splicer(self.blocks, self._erased)
        transcript = splicer.context(plan, self._observed_request())
        transcript["messages"] += splicer.messages(plan["pending"])
        return transcript

    def put(self, content: str | bytes) -> Payload:
        """Makes a payload for an event, salted where the agent is erasable."""
        salt = secrets.token_bytes(_SALT_BYTES) if self._is_erasable() else None
        return self._stock.put(content.encode() if isinstance(content, str) else content, salt)

    def feed(self, event: str | Mapping[str, Any], *, step: int | None = None) -> Status:
        """Feeds an event in the ABI's JSON form. It is refused as stale if `step` is given and is not the head."""
        try:
            answers = self._status.step if step is None else step
            sealed = self._session().call("feed", {"step": answers, "event": event})
        except (GuestError, EngineError):
            self._agent = None
            raise
        try:
            root = _keep(sealed, self.blocks, self._guest)
            self.root, self._status = root, self._read_status(root)
        except BaseException:
            # The guest has moved and the head has not, so the next event needs a fresh one.
            self._agent = None
            raise
        return self._status

    def input(self, text: str, *, attachments: Iterable[Attachment | Source] = (), step: int | None = None) -> Status:
        """Starts an episode. Each attachment is an image or a PDF, as bytes, a path or an `Attachment`."""
        attached = self._attach(attachments)
        return self.feed({"input": {"text": self.put(text), **attached}}, step=step)

    def reply(
        self,
        message: Mapping[str, Any],
        *,
        finish_reason: str | None = None,
        usage: Mapping[str, Any] | None = None,
        step: int | None = None,
    ) -> Status:
        """Takes the model's reply. All three values are in OpenAI's form; usage that is left out is unknown."""
        if isinstance(message, str | bytes):
            raise TypeError('a reply is an assistant message, such as {"content": "Hello"}, and not text')
        text = minify(dict(message))
        given = {"message": text.decode(), "finish_reason": finish_reason or None, "usage": _usage_text(usage)}
        # The stock guest reads them, since a guest of release 1 lacks this op.
        read = self._stock.call("read_reply", given)
        counts = read["usage"]
        if counts is not None and self._has_guest_of_release_1():
            counts = {"input": counts["input"], "output": counts["output"]}
        event = {"message": self.put(text), "finish": read["finish"], "usage": counts}
        return self.feed({"reply": event}, step=step)

    def result(
        self,
        call: str,
        content: str | bytes,
        *,
        error: bool = False,
        attachments: Iterable[Attachment | Source] = (),
        step: int | None = None,
    ) -> Status:
        """Takes what a tool gave, or with `error` why it failed. `attachments` are as for `input`."""
        attached = self._attach(attachments)
        event = {"call": call, "content": self.put(content), "error": error, **attached}
        return self.feed({"result": event}, step=step)

    def approve(self, call: str, arguments: str | None = None, *, step: int | None = None) -> Status:
        """Lets one call run, with the JSON text `arguments` in place of the model's if that is given."""
        edited = None if arguments is None else self.put(arguments)
        return self.feed({"approve": {"call": call, "arguments": edited}}, step=step)

    def deny(self, call: str, reason: str | None = None, *, step: int | None = None) -> Status:
        """Refuses one call. The model is told the reason."""
        return self.feed({"deny": {"call": call, "reason": None if reason is None else self.put(reason)}}, step=step)

    def resolve(
        self, call: str, outcome: Literal["done", "failed", "retry"], text: str = "", *, step: int | None = None
    ) -> Status:
        """Says what became of an unknown call. `text` is its result, or why it failed."""
        settled = outcome if outcome == "retry" else {outcome: self.put(text)}
        return self.feed({"resolve": {"call": call, "outcome": settled}}, step=step)

    def grant(self, limit: str, amount: int, *, step: int | None = None) -> Status:
        """Adds to a budget for the rest of the episode."""
        return self.feed({"grant": {"limit": limit, "amount": amount}}, step=step)

    def resume(self, *, step: int | None = None) -> Status:
        """Goes on after a repeated failure."""
        return self.feed("resume", step=step)

    def cancel(self, *, step: int | None = None) -> Status:
        """Closes the open calls and ends the episode."""
        return self.feed("cancel", step=step)

    def check(self, passed: bool, output: str = "", *, step: int | None = None) -> Status:
        """Takes a check's verdict on the final answer."""
        return self.feed({"check": {"passed": passed, "output": self.put(output)}}, step=step)

    def amend(self, agent: Spec | Definition, *, step: int | None = None) -> Status:
        """Goes on under another definition."""
        definition = agent if isinstance(agent, Definition) else define(agent)
        self.blocks.update(definition.blocks)
        return self.feed({"amend": {"definition": definition.cid}}, step=step)

    def overflow(self, *, step: int | None = None) -> Status:
        """Says that the provider found the request too long. The next one asks for a summary."""
        return self.feed("overflow", step=step)

    def start_child(self, child: str) -> Self:
        """One of the status's `children`, at its start. Take it once, and then save and restore it as any run."""
        if child not in self._status.children:
            raise ResealError("out_of_turn", f"child {child} is not running; the run's status lists its children")
        start, run_id = self._status.children[child], f"{self.id}/{child}"
        return self.restore(start, self.blocks, run_id=run_id, erased=self._erased, guest=self._guest)

    def end_child(self, child: str, run: "Run", *, step: int | None = None) -> Status:
        """Takes the chain of a child that has finished, halted or been cancelled."""
        self.blocks.update(run.blocks)
        self._erased.update(run._erased)
        return self.feed({"child": {"child": child, "root": run.root}}, step=step)

    def _attach(self, attachments: Iterable[Attachment | Source]) -> dict[str, Any]:
        """The field that links files to an event. It is left out if empty, since a guest of release 1 refuses it."""
        files = read_attachments(attachments)
        if not files:
            return {}
        if self._has_guest_of_release_1():
            why = "this run's guest is of release 1, which takes no attachments"
            raise ResealError("event", f"{why}; continue the run with the package's own guest")
        attached = [
            {"data": self.put(data), "media_type": media_type, "name": self.put(name) if name else None}
            for data, media_type, name in files
        ]
        return {"attachments": attached}

    def _has_guest_of_release_1(self) -> bool:
        """Such a guest refuses attachments, and counts of cached tokens."""
        if self._guest is None:
            return False
        # In a session of its own, a failure cannot cost the run its agent.
        hello = Session({}, self._guest).call("hello")
        with reading_answer():
            return bool(hello["rules"] == _RELEASE_1_RULES)

    def _session(self) -> Session:
        if self._agent is None:
            session = Session(self.blocks, self._guest)
            session.call("restore", self.root)
            self._agent = session
        return self._agent

    def _read_status(self, root: Cid) -> Status:
        try:
            answer = self._session().call("status", {"run_id": self.id})
        except MissingBlocks as missing:
            if not all(cid in self._erased for cid in missing.cids):
                raise
            answer = self._session().call("status", {"run_id": self.id, "without_answer": True})
        with reading_answer():
            status = Status.from_abi(answer)
        if status.root != root:
            raise GuestError(f"gave the status of {status.root} when it was at {root}")
        return status

    def _readable_spec(self) -> Any:
        """The definition in force, or `None` if a part of it was erased."""
        definition = self._status.definition
        if definition not in self._specs:
            self._specs[definition] = read_spec(self._stock, definition)
        return self._specs[definition]

    def _is_erasable(self) -> bool:
        spec = self._readable_spec()
        # Where the setting cannot be read, a salt is never wrong.
        return spec is None or bool(spec["erasable"])

    def _observed_request(self) -> str | None:
        """The object that held someone else's messages, as JSON text. For an agent's own run, `None`.

        A proxied conversation has one for each request, and the latest of the latest conversation counts.
        """
        spec = self._readable_spec()
        if spec is None or spec["observed"] is None:
            return None
        request = latest_request(self._stock, Splicer(self.blocks, self._erased), self.root)
        return str(spec["observed"]) if request is None else request


def _usage_text(usage: Mapping[str, Any] | None) -> str | None:
    """Usage as JSON text. Beside its counts it may hold what JSON cannot, such as an SDK's objects or a NaN."""
    if not usage:
        return None
    loose = json.dumps(dict(usage) if hasattr(usage, "get") else usage, skipkeys=True, default=_as_plain)
    return json.dumps(json.loads(loose, parse_constant=lambda _: None))


def _as_plain(value: object) -> object:
    """An SDK may keep its counts of cached tokens in an object of details. Anything else can be text."""
    counts = {name: getattr(value, name) for name in ("cached_tokens", "cache_write_tokens") if hasattr(value, name)}
    return counts or str(value)


def _keep(sealed: Any, blocks: Blocks, guest: Guest | None) -> Cid:
    """Adds the blocks of a step to `blocks`, and gives its root."""
    with reading_answer():
        root, made = str(sealed["root"]), from_wire(sealed["blocks"])
    if guest is not None:
        try:
            Session(made).call("checkpoint", root, supply=made)
        except ResealError as error:
            raise GuestError(f"sealed a step that does not hold: {error}") from None
    blocks.update(made)
    return root
