"""A program that was written against release 1 of the Python package. It is never edited: see README.md."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import reseal

PAID_ROOT = "bafyr4igkp6ra42rgsruaqce6mi6r2lensm4sb3jrmzuejdclkl3nmjhgfi"
TROUBLE_ROOT = "bafyr4ibdaoyo5wx4lgylj36sryquaawfw7l7gpfeqjwx7oqnbycpun4ksa"
PARENT_ROOT = "bafyr4idag46rqzgzux5gts6lfr2r2vcnstsyhto27novsatjg5znxgqm2u"

STOCK: reseal.Tool = {"name": "stock", "description": "Count the loaves.", "effect": "read"}
PAY: reseal.Tool = {
    "name": "pay",
    "description": "Pay the baker.",
    "effect": "write",
    "parameters": {"type": "object", "required": ["cents"]},
}
CLERK: reseal.Spec = {
    "name": "clerk",
    "prompt": "You look after the shop.",
    "mode": "task",
    "tools": [STOCK, PAY],
    "limits": {"model_calls_per_episode": 3},
    "check": True,
    "context_tokens": 100_000,
}


def calling(tool: str, arguments: str) -> dict[str, Any]:
    call = {"id": "a", "type": "function", "function": {"name": tool, "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}


def saying(text: str) -> dict[str, Any]:
    return {"role": "assistant", "content": text}


@contextmanager
def refused(kind: str) -> Iterator[None]:
    """Expects an error of this kind. Its message is for people, and may change."""
    try:
        yield
    except reseal.ResealError as error:
        assert error.kind == kind, f"expected {kind}, and got {error.kind}: {error}"
    else:
        raise AssertionError(f"expected {kind}, and nothing was refused")


def pay_the_baker() -> reseal.Run:
    """Takes one episode through a read, an approval, a crash during the write, and a halt."""
    definition: reseal.Definition = reseal.define(CLERK)
    assert definition.unchecked == []
    run = reseal.Run.start(definition)
    assert run.status().definition == definition.cid
    assert run.spec()["name"] == "clerk"

    assert run.input("Pay the baker.").state == "model"
    context: reseal.Context = run.context()
    assert context["messages"][-1]["content"] == "Pay the baker."
    assert "pay" in [tool["function"]["name"] for tool in context["tools"]]

    run.reply(calling("memory_patch", '{"intents": {"goal": "pay"}}'))
    assert json.loads(run.memory()) == {"intents": {"goal": "pay"}}

    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    status: reseal.Status = run.reply(calling("stock", "{}"), finish_reason="tool_calls", usage=usage)
    read: reseal.Call = status.calls[0]
    assert (read.id, read.name, read.state, read.effect) == ("3.0", "stock", "ready", "read")
    with refused("stale"):
        run.result(read.id, "12 loaves", step=2)
    run.result(read.id, b"12 loaves", step=3)

    assert run.reply(calling("pay", '{"cents": 500}')).state == "approval"
    with refused("arguments"):
        run.approve("5.0", "{}")
    write = run.approve("5.0", '{"cents":450}').calls[0]
    assert (write.state, write.arguments) == ("ready", '{"cents":450}')

    # After a crash nobody knows whether the write ran, so it is not offered again until a person says so.
    run = reseal.Run.restore(run.root, run.blocks, run_id=run.id)
    run.bind([STOCK, PAY])
    assert run.status().state == "unknown"
    retried = run.resolve("5.0", "retry").calls[0]
    assert (retried.state, retried.key) == ("ready", write.key)

    status = run.result("5.0", "receipt 17")
    assert (status.state, status.reason) == ("halted", "model_calls_per_episode")
    assert run.grant("model_calls_per_episode", 1).state == "model"

    assert run.reply(saying("Paid."), finish_reason="stop").state == "check"
    status = run.check(True, "It adds up.")
    assert (status.state, status.text, status.step, status.replies) == ("finished", "Paid.", 11, 4)
    assert status.root == PAID_ROOT, status.root
    return run


def verify_a_bundle(run: reseal.Run) -> None:
    data = run.bundle().to_bytes()
    verdict: reseal.Verdict = reseal.verify(data, root=PAID_ROOT, allow_erased=False)
    assert (verdict.ok, verdict.intact, verdict.replayed, verdict.expected) == (True, True, True, True)
    assert (verdict.root, verdict.steps, verdict.problems) == (PAID_ROOT, 11, [])
    assert reseal.verify(data, root=TROUBLE_ROOT).expected is False

    bundle = reseal.Bundle.read(run.bundle().to_bytes(compressed=True))
    assert (bundle.root, bundle.first, bundle.erased) == (PAID_ROOT, 0, [])
    assert reseal.Bundle.gather(run.root, run.blocks).to_bytes() == data
    replay: reseal.Replay = reseal.replay(bundle, guest=reseal.Guest.stock())
    assert (replay.root, replay.steps, replay.divergence) == (PAID_ROOT, 11, None)

    edited = data.replace(b"receipt 17", b"receipt 18")
    verdict = reseal.verify(edited)
    assert (verdict.ok, verdict.intact) == (False, False)
    with refused("damaged"):
        reseal.Bundle.read(edited)


def meet_trouble(paid: reseal.Run) -> None:
    """Continues a fork through a failing tool, a full context, a denial and a lost write."""
    run = reseal.Run.from_bundle(paid.bundle().to_bytes())
    assert run.id != paid.id

    run.input("Count again.")
    for _ in range(2):
        status = run.reply(calling("stock", "{}"))
        status = run.result(status.calls[0].id, "The shelf is stuck.", error=True)
    assert (status.state, status.reason) == ("halted", "repeated_failure")
    assert run.resume().state == "model"

    assert run.overflow().wants_summary
    assert not run.reply(saying("The baker is paid, and the shelf is stuck.")).wants_summary
    assert len(run.transcript()["messages"]) > len(run.context()["messages"])
    assert run.cancel().state == "idle"

    text: reseal.Payload = run.put("Pay twice more.")
    run.feed({"input": {"text": text}})
    status = run.reply(calling("pay", '{"cents": 1}'))
    assert run.deny(status.calls[0].id, "Too little.").state == "model"
    status = run.reply(calling("pay", '{"cents": 200}'))
    run.approve(status.calls[0].id)
    run = reseal.Run.restore(run.root, run.blocks, run_id=run.id)
    assert run.resolve(status.calls[0].id, "done", "receipt 18").state == "model"
    run.cancel()
    assert run.root == TROUBLE_ROOT, run.root

    run.amend({**CLERK, "mode": "chat"})
    assert run.spec()["mode"] == "chat"


def run_a_child() -> None:
    parent = reseal.Run.start({"prompt": "Hand work out.", "tools": [{"name": "spawn", "place": "builtin"}]})
    parent.input("Have the loaves counted.")
    status = parent.reply(calling("spawn", '{"task": "Count the loaves."}'))
    assert list(status.children) == ["2.1"]

    child = parent.start_child("2.1")
    assert child.reply(saying("12 loaves.")).state == "finished"
    assert parent.end_child("2.1", child).children == {}
    assert parent.root == PARENT_ROOT, parent.root
    assert reseal.verify(parent.bundle().to_bytes()).children == 1


def meet_refusals() -> None:
    with refused("definition"):
        reseal.define({"tools": [PAY, PAY]})
    run = reseal.Run.start(CLERK)
    with refused("out_of_turn"):
        run.reply(saying("Nobody asked."))
    with refused("binding"):
        run.bind([STOCK])
    assert run.status().step == 0

    try:
        reseal.Run.restore(run.root, {}, run_id=run.id)
    except reseal.MissingBlocks as missing:
        assert missing.cids == [run.root]
    else:
        raise AssertionError("a run was restored without its blocks")
    assert issubclass(reseal.BundleError, reseal.ResealError)
    assert issubclass(reseal.GuestError, reseal.ResealError)


def speak_the_abi(run: reseal.Run) -> None:
    assert reseal.ABI_VERSION >= 1
    session = reseal.Session(dict(run.blocks))
    assert session.call("checkpoint", PAID_ROOT)["step"] == 11


def main() -> None:
    paid = pay_the_baker()
    verify_a_bundle(paid)
    meet_trouble(paid)
    run_a_child()
    meet_refusals()
    speak_the_abi(paid)
    print("The Python program of release 1 passed.")


if __name__ == "__main__":
    main()
