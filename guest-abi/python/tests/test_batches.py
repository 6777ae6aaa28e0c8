"""Verifying in batches must give the verdicts of verifying one step at a time."""

import base64
import json
from collections import Counter
from typing import Any

import pytest

import reseal
from forge import RAW, Forgery, Link
from reseal import _batches, _car, _sandbox
from support import CLERK, REPOSITORY, answering, call, calling, finished_with_child, guest_of_release_1, refused

SMALL_BATCH = 4
# In batches of four, steps 4 to 7 are one batch, and step 11 ends the last.
STEPS_OF_FIVE_TURNS = range(1, 12)


@pytest.fixture
def small_batches(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(_batches, "BATCH_ITEMS_MAX", SMALL_BATCH)


@pytest.fixture
def requests(monkeypatch: pytest.MonkeyPatch) -> Counter[str]:
    """How many requests of each op have reached a guest."""
    counts: Counter[str] = Counter()
    exchange = _sandbox.Instance.exchange

    def counting(instance: _sandbox.Instance, request: bytes, *arguments: int, given_bytes: int) -> bytes:
        op = json.loads(request)["op"]
        counts[op if isinstance(op, str) else next(iter(op))] += 1
        return exchange(instance, request, *arguments, given_bytes=given_bytes)

    monkeypatch.setattr(_sandbox.Instance, "exchange", counting)
    return counts


@pytest.fixture(scope="module")
def older_guest() -> reseal.Guest:
    return guest_of_release_1()


def looking(turns: int) -> bytes:
    """The bundle of a run with an input at step 1, and then a reply and a result for each turn."""
    run = reseal.Run.start({**CLERK, "limits": {"model_calls_per_episode": 1000}})
    run.input("Look the orders up.")
    for turn in range(turns):
        status = run.reply(calling(call("look", json.dumps({"order": turn}))))
        run.result(status.calls[0].id, f"order {turn} is paid")
    return run.bundle().to_bytes()


def payload_of(forgery: Forgery, step: int) -> Link:
    (fields,) = forgery.value(forgery.chain()[step])["event"].values()
    return (fields.get("text") or fields.get("message") or fields["content"])[0]


def falsify(forgery: Forgery, step: int) -> None:
    forgery.set(forgery.chain()[step], ("replies",), 99)


def check(forgery: Forgery, older_guest: reseal.Guest) -> reseal.Verdict:
    """The verdict, which must equal that on a guest with no `replay_all`."""
    verdict = reseal.verify(forgery.to_bytes(), allow_erased=True)
    assert verdict == reseal.verify(forgery.to_bytes(), allow_erased=True, guest=older_guest)
    return verdict


@pytest.mark.parametrize(
    ("sizes", "lengths"),
    [
        ([], []),
        ([1] * _batches.BATCH_ITEMS_MAX, [_batches.BATCH_ITEMS_MAX]),
        ([1] * (_batches.BATCH_ITEMS_MAX + 1), [_batches.BATCH_ITEMS_MAX, 1]),
        ([_batches.BATCH_BYTES_MAX - 1, 1], [2]),
        ([_batches.BATCH_BYTES_MAX - 1, 2, 1], [1, 2]),
        ([1, _batches.BATCH_BYTES_MAX + 1, 1], [1, 1, 1]),
    ],
)
def test_a_batch_is_bounded_in_count_and_bytes(sizes: list[int], lengths: list[int]) -> None:
    by_name = {str(number): size for number, size in enumerate(sizes)}
    batches = list(_batches.in_batches(by_name, by_name.__getitem__))
    assert [len(batch) for batch in batches] == lengths
    assert sum(batches, []) == list(by_name)


def test_a_sound_bundle_takes_few_requests(requests: Counter[str]) -> None:
    data = looking(150)
    requests.clear()
    verdict = reseal.verify(data)
    assert (verdict.ok, verdict.steps) == (True, 301)
    assert (requests["replay"], requests["checkpoint"]) == (0, 0)
    assert requests.total() < 20


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("step", STEPS_OF_FIVE_TURNS)
def test_a_divergence_is_found_at(step: int, older_guest: reseal.Guest) -> None:
    forgery = Forgery(looking(5))
    falsify(forgery, step)
    (problem,) = check(forgery, older_guest).problems
    assert problem.startswith(f"step {step} differs in replies: recorded 99")


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("step", STEPS_OF_FIVE_TURNS)
def test_a_payload_may_be_erased_at(step: int, older_guest: reseal.Guest, requests: Counter[str]) -> None:
    forgery = Forgery(looking(5))
    forgery.erase(payload_of(forgery, step))
    is_reply = step % 2 == 0
    verdict = check(forgery, older_guest)
    assert verdict.ok
    assert verdict.unchecked[:1] == ([step] if is_reply else [])

    # Only an erased reply and its result leave the batches. A step takes more requests if it asks for blocks.
    requests.clear()
    reseal.verify(forgery.to_bytes(), allow_erased=True)
    assert requests["replay"] <= (5 if is_reply else 0)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("step", [6, 7, 8, 11])
def test_a_divergence_is_found_after_an_erased_reply_at(step: int, older_guest: reseal.Guest) -> None:
    forgery = Forgery(looking(5))
    falsify(forgery, step)
    forgery.erase(payload_of(forgery, 4))
    verdict = check(forgery, older_guest)
    assert verdict.unchecked[0] == 4
    assert verdict.problems[0].startswith(f"step {step} differs")


def erase_holding(forgery: Forgery, text: bytes, *, unless: bytes) -> None:
    """Erases each payload that holds `text`, unless it also holds the other text."""
    for link in forgery.linked():
        if link.is_raw and text in forgery.blocks[link] and unless not in forgery.blocks[link]:
            forgery.erase(link)


def remembering() -> Forgery:
    """A run whose steps 2 to 7 each add to one plane of its memory."""
    run = reseal.Run.start(CLERK)
    run.input("Take notes.")
    for number in range(6):
        run.reply(calling(call("memory_patch", json.dumps({"tactics": {f"note {number}": "taken"}}))))
    return Forgery(run.bundle().to_bytes())


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("step", [3, 4, 5, 7])
def test_erased_memory_does_not_hide_a_divergence_at(step: int, older_guest: reseal.Guest) -> None:
    forgery = remembering()
    falsify(forgery, step)
    erase_holding(forgery, b"taken", unless=b"memory_patch")
    verdict = check(forgery, older_guest)
    assert verdict.erased
    assert verdict.problems[0].startswith(f"step {step} differs")


@pytest.mark.usefixtures("small_batches")
def test_a_batch_may_meet_an_erasure_that_was_not_foreseen(older_guest: reseal.Guest) -> None:
    forgery = Forgery(looking(5))
    erase_holding(forgery, b"Look an order up.", unless=b"Pay a supplier.")
    verdict = check(forgery, older_guest)
    assert verdict.ok
    assert {2, 4, 6, 8, 10} <= set(verdict.unchecked)


@pytest.mark.usefixtures("small_batches")
def test_a_child_is_replayed_in_batches(requests: Counter[str]) -> None:
    verdict = reseal.verify(finished_with_child().bundle().to_bytes())
    assert (verdict.ok, verdict.children, requests["replay"]) == (True, 1, 0)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("step", STEPS_OF_FIVE_TURNS[:-1])
def test_the_oldest_of_two_damaged_payloads_is_named(step: int) -> None:
    forgery = Forgery(looking(5))
    oldest = payload_of(forgery, step)
    for link in (oldest, payload_of(forgery, 11)):
        forgery.blocks[link] = forgery.blocks[link].swapcase()
    (problem,) = reseal.verify(forgery.to_bytes()).problems
    assert _car.cid_text(oldest) in problem
    assert "do not match its CID" in problem


@pytest.mark.usefixtures("small_batches")
def test_an_older_guest_is_sent_one_batch_only(older_guest: reseal.Guest, requests: Counter[str]) -> None:
    assert reseal.verify(looking(5), guest=older_guest).ok
    assert requests["replay_all"] == 1


def test_a_batch_that_runs_out_of_fuel_is_replayed_by_steps(
    monkeypatch: pytest.MonkeyPatch, requests: Counter[str]
) -> None:
    bundle = reseal.Bundle.read(looking(130))
    monkeypatch.setattr(_sandbox, "_FUEL_PER_BYTE", 0)
    # This is enough for any one step, and not for a full batch.
    guest = reseal.Guest((REPOSITORY / "host/guest/guest.wasm").read_bytes(), fuel=4_000_000)
    outcome = reseal.replay(bundle, guest=guest)
    assert (outcome.divergence, outcome.unchecked) == (None, [])
    assert requests["replay"] > bundle.chain[bundle.root]["step"]


@pytest.mark.parametrize("count", [0, 2, -1, 1.0, True, "1", [1]])
def test_a_false_count_confirms_nothing(count: Any) -> None:
    one_step = reseal.Run.start({}).bundle().to_bytes()
    # This guest gives the same answer to `replay`, where it is not allowed.
    with refused("guest", "does not allow"):
        reseal.verify(one_step, guest=reseal.Guest(answering({"ok": {"reproduced": count}})))


@pytest.mark.parametrize("digest", [bytes(32), b"\xff" * 32, Link.to(b"", RAW)[4:]])
def test_a_cid_is_written_in_standard_base32(digest: bytes) -> None:
    raw = b"\x01\x55\x1e\x20" + digest
    assert _car.cid_text(raw) == "b" + base64.b32encode(raw).decode().rstrip("=").lower()
