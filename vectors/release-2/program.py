"""A program that was written against release 2 of the Python package. It is never edited: see README.md.

RESEAL_BIN is the path of the command.
"""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import reseal
import reseal.adapter

# A user's own store or mode must not reach these runs.
os.environ.pop("RESEAL_STORE", None)
os.environ.pop("RESEAL_MODE", None)

ORDER_ROOT = "bafyr4icdhxp7qn6gp3dwnqvnu63yx5dfzgcj4npevobghiogiupsyfia3m"
TILL_ROOT = "bafyr4idbego4vcarznhr77gytt3z5xvd3wxpstecipfqaibgar3fuewpe4"

GIF = b"GIF89a shelf"
effects: list[str] = []


@contextmanager
def raises(expected: type[BaseException], /, **attributes: object) -> Iterator[None]:
    try:
        yield
    except expected as error:
        assert {name: getattr(error, name) for name in attributes} == attributes, error
    else:
        raise AssertionError(f"no {expected.__name__} was raised")


@contextmanager
def waits_for(state: str) -> Iterator[None]:
    try:
        yield
    except reseal.Waiting as waiting:
        assert isinstance(waiting, reseal.Stopped) and waiting.status["state"] == state, waiting
    else:
        raise AssertionError("the run did not wait")


@reseal.step(effect="read", name="stock")
def count_loaves() -> tuple[int, bytes]:
    effects.append("stock")
    return 12, b"rye"


@reseal.step
def pay(cents: int) -> str:
    assert len(reseal.idempotency_key()) == 32
    effects.append(f"pay {cents}")
    return f"receipt for {cents}"


def ask_model(question: str) -> str:
    """The smallest adapter."""
    session = reseal.adapter.current()
    assert session is not None
    with session.request(reseal.adapter.Request([question], {"model": "m"})) as exchange:
        if not exchange.is_live:
            return str(exchange.value)
        effects.append("model")
        exchange.seal(reseal.adapter.Reply("Pay.", text="Pay."))
        return "Pay."


def order(name: str = "order-17", cents: int = 500) -> str:
    with reseal.durable(name, ask=["pay"], effects={"stock": "read"}, limits={"model_calls_per_episode": 5}):
        assert ask_model("What now?") == "Pay." and count_loaves() == (12, b"rye")
        return pay(cents)


def wait_for_a_person(client: reseal.Client) -> None:
    with waits_for("approval"):
        order()
    client.approve("order-17", by="Ada", comment="Invoiced.", key="ada")
    assert order() == order() == "receipt for 500"
    assert effects == ["model", "stock", "pay 500"]
    status = client.status("order-17")
    assert (status["state"], status["root"], status["last_error"]) == ("finished", ORDER_ROOT, None), status

    with waits_for("approval"):
        order("order-18")
    client.deny("order-18", reason="Too much.")
    with raises(reseal.Denied):
        order("order-18")
    assert [status["run"] for status in client.runs()] == ["order-17", "order-18"]
    with raises(reseal.DriveError, kind="not_found"):
        client.status("order-19")


def replay_and_audit(client: reseal.Client) -> None:
    effects.clear()
    client.export("order-17", "order-17.car", audit=True)
    for ref in ("order-17", "order-17.car"):
        with reseal.replaying(ref):
            assert order() == "receipt for 500"
    with raises(reseal.Diverged, field="arguments.cents"), reseal.replaying("order-17.car"):
        order(cents=900)
    assert effects == []

    data = Path("order-17.car").read_bytes()
    verdict = reseal.verify(data, root=ORDER_ROOT, approvers="approvers")
    assert (verdict.ok, verdict.approved, verdict.signed) == (True, True, None), verdict
    bundle = reseal.Bundle.read(data)
    assert bundle.journal and [(it.by, it.comment) for it in bundle.timeline() if it.by] == [("Ada", "Invoiced.")]


def spend_a_budget(client: reseal.Client) -> None:
    def chat(name: str) -> None:
        with reseal.durable(name, limits={"model_calls_per_episode": 1}, price={"input": 2, "output": 10}):
            assert reseal.bind(reseal.now)().tzinfo
            ask_model("One?")
            ask_model("Two?")

    for name in ("granted", "cancelled"):
        with waits_for("halted"):
            chat(name)
    client.grant("granted", "model_calls_per_episode", 1)
    chat("granted")
    client.cancel("cancelled")
    with raises(reseal.DriveError, kind="cancelled"):
        chat("cancelled")


def store_only_data() -> None:
    @reseal.step(effect="read")
    def open_drawer() -> object:
        return object()

    with raises(reseal.Unstorable, tool="open_drawer"), reseal.durable("drawer", store="other"):
        open_drawer()


async def lose_a_write() -> None:
    @reseal.step
    async def wire() -> str:
        effects.append("wire")
        raise asyncio.CancelledError

    async def transfer() -> tuple[object, str]:
        async with reseal.durable("transfer", mode="auto", wait=False):
            started = await reseal.now_async()
            try:
                return started, await wire()
            except asyncio.CancelledError:
                return started, "lost"

    for _ in range(2):
        with waits_for("unknown"):
            await transfer()
    await reseal.AsyncClient().resolve("transfer", result="Arrived.", by="Ada")
    first, second = await transfer(), await transfer()
    assert first == second and first[1] == "Arrived." and effects == ["wire"]


def attach_files_in_memory() -> None:
    run = reseal.Run.start(
        {
            "prompt": "You look after the shop.",
            "tools": [{"name": "look", "description": "Look at the shelf.", "effect": "read"}],
            "output_schema": {"type": "object", "required": ["total"]},
            "price": {"input": 2_000_000, "output": 10_000_000, "cache_read": 200_000},
        }
    )
    with raises(reseal.ResealError, kind="event"):
        run.input("Count.", attachments=[b"Not an image."])
    run.input("Count.", attachments=[reseal.Attachment(GIF, "shelf.gif")])
    call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}}
    run.reply({"role": "assistant", "tool_calls": [call]}, usage=usage)
    run.result("2.0", "Here.", attachments=[GIF])
    assert "data:image/gif;base64," in str(run.context()["messages"])
    assert run.reply({"role": "assistant", "content": "Twelve."}).state == "model"
    assert run.reply({"role": "assistant", "content": '{"total":12}'}).state == "finished"
    assert run.root == TILL_ROOT, run.root


def main() -> None:
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "ada"], check=True)
    Path("approvers").write_text(f"ada@example.com {Path('ada.pub').read_text()}")
    client = reseal.Client()
    wait_for_a_person(client)
    replay_and_audit(client)
    store_only_data()
    asyncio.run(lose_a_write())
    spend_a_budget(client)
    attach_files_in_memory()
    print("The Python program of release 2 passed.")


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    main()
