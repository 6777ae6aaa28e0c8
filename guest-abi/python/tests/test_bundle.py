"""Bundles, whole and damaged. Forged blocks are made with other libraries' CBOR and BLAKE3."""

import base64
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cbor2
import pytest

import reseal
from forge import DAG_CBOR, RAW, Link
from reseal import _car, _zstd
from support import CLERK, REPOSITORY, answer, awaiting_approval, finished, refused, spawning


def cid_of(block: bytes, codec: int) -> str:
    return "b" + base64.b32encode(Link.to(block, codec)).decode().rstrip("=").lower()


def holding(bundle: reseal.Bundle, text: bytes) -> str:
    (cid,) = (cid for cid, block in bundle.blocks.items() if text in block)
    return cid


def without(bundle: reseal.Bundle, *cids: str) -> reseal.Bundle:
    return replace(bundle, blocks={cid: block for cid, block in bundle.blocks.items() if cid not in cids})


def with_block(bundle: reseal.Bundle, cid: str, block: bytes) -> reseal.Bundle:
    return replace(bundle, blocks={**bundle.blocks, cid: block})


def with_forged_head(bundle: reseal.Bundle, change: Callable[[Any], None]) -> reseal.Bundle:
    head = cbor2.loads(bundle.blocks[bundle.root])
    change(head)
    block = cbor2.dumps(head, canonical=True)
    root = cid_of(block, DAG_CBOR)
    return replace(with_block(without(bundle, bundle.root), root, block), root=root)


def with_repeat(bundle: reseal.Bundle) -> bytes:
    head, manifest, blocks = _car.decode(bundle.to_bytes())
    return _car.encode(head, manifest, [*blocks.items(), (head, blocks[head])])


def erasing(bundle: reseal.Bundle, text: bytes) -> bytes:
    cid = holding(bundle, text)
    return replace(without(bundle, cid), erased=[cid]).to_bytes()


@pytest.fixture(scope="module")
def bundle() -> reseal.Bundle:
    return finished().bundle()


def test_blocks_are_what_other_libraries_make(bundle: reseal.Bundle) -> None:
    assert all(cid in (cid_of(block, RAW), cid_of(block, DAG_CBOR)) for cid, block in bundle.blocks.items())
    assert with_forged_head(bundle, lambda _: None).to_bytes() == bundle.to_bytes()


@pytest.mark.parametrize("compressed", [False, True])
def test_a_bundle_reads_back(bundle: reseal.Bundle, compressed: bool) -> None:
    data = bundle.to_bytes(compressed=compressed)
    assert (len(data) < len(bundle.to_bytes())) == compressed
    assert reseal.Bundle.read(data).to_bytes() == bundle.to_bytes()


def test_a_whole_bundle_verifies(bundle: reseal.Bundle) -> None:
    assert reseal.verify(bundle.to_bytes(), root=bundle.root) == reseal.Verdict(
        ok=True, intact=True, problems=[], root=bundle.root, steps=5, replayed=True, expected=True, first=0, mode="task"
    )


def test_a_run_goes_on_from_its_bundle_to_the_same_root(bundle: reseal.Bundle) -> None:
    run = reseal.Run.from_bundle(awaiting_approval().bundle().to_bytes())
    run.approve("2.0")
    run.result("2.0", "receipt 17")
    run.reply(answer("Paid."))
    assert run.bundle().to_bytes() == bundle.to_bytes()


def test_only_the_expected_root_shows_a_cut_tail(bundle: reseal.Bundle) -> None:
    verdict = reseal.verify(awaiting_approval().bundle().to_bytes(), root=bundle.root)
    assert (verdict.ok, verdict.intact, verdict.replayed, verdict.expected) == (False, True, True, False)


def test_an_amendment_is_reported() -> None:
    run = awaiting_approval()
    run.amend({**CLERK, "mode": "auto"})
    verdict = reseal.verify(run.bundle().to_bytes())
    assert (verdict.ok, verdict.amendments, verdict.mode) == (True, [3], "auto")


def test_signatures_and_a_guest_are_carried(bundle: reseal.Bundle) -> None:
    session = reseal.Session(dict(bundle.blocks))
    guest = session.put(b"never run")
    data = reseal.Bundle.gather(bundle.root, session.blocks, signatures=["unread"], guest=guest).to_bytes()
    read = reseal.Bundle.read(data)
    assert (read.signatures, read.guest, read.to_bytes()) == (["unread"], guest, data)
    assert (reseal.verify(data).ok, reseal.verify(data).signed) == (True, None)


DAMAGE: dict[str, tuple[Callable[[reseal.Bundle], bytes], str]] = {
    "empty": (lambda _: b"", "empty"),
    "text": (lambda _: b'{"messages": []}', "cut short"),
    "CARv2": (lambda _: b"\x0a\xa1\x67version\x02", "CARv2"),
    "cut short": (lambda it: it.to_bytes()[:-1], "cut short"),
    "trailing bytes": (lambda it: it.to_bytes() + b"\x05", "trailing"),
    "huge length": (lambda it: it.to_bytes() + b"\xff" * 8 + b"\x7f", "cut short"),
    "cut short and compressed": (lambda it: it.to_bytes(compressed=True)[:-1], "does not unpack"),
    "compression bomb": (lambda _: _zstd.pack(bytes(1 << 20)) * 300, "256 MiB"),
    "changed payload": (lambda it: it.to_bytes().replace(b"receipt 17", b"receipt 18"), "damaged"),
    "missing payload": (lambda it: without(it, holding(it, b"receipt 17")).to_bytes(), "missing"),
    "missing checkpoint": (lambda it: without(it, list(it.chain)[2]).to_bytes(), "missing"),
    "missing head": (lambda it: without(it, it.root).to_bytes(), "missing"),
    "repeated block": (with_repeat, "repeated"),
    "stray block": (lambda it: with_block(it, cid_of(b"x", RAW), b"x").to_bytes(), "nothing links"),
    "false first step": (lambda it: replace(it, first=2).to_bytes(), "starts at step 2"),
    "erased checkpoint": (
        lambda it: replace(without(it, list(it.chain)[2]), erased=[list(it.chain)[2]]).to_bytes(),
        "missing",
    ),
    "false size": (
        lambda it: with_forged_head(it, lambda head: head["turn"]["reply"].__setitem__(1, 3)).to_bytes(),
        "declared 3",
    ),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_named(bundle: reseal.Bundle, name: str) -> None:
    damage, words = DAMAGE[name]
    data = damage(bundle)
    verdict = reseal.verify(data, allow_erased=True)
    assert (verdict.ok, verdict.intact) == (False, False)
    assert words in verdict.problems[0]
    with pytest.raises(reseal.ResealError, match=words):
        reseal.Run.from_bundle(data, allow_erased=True)


def test_no_flipped_bit_or_cut_passes() -> None:
    run = reseal.Run.start({})
    run.input("Hello.")
    data = run.bundle().to_bytes()
    for at in range(len(data)):
        flipped = data[:at] + bytes([data[at] ^ (1 << at % 8)]) + data[at + 1 :]
        assert not reseal.verify(flipped).intact, f"a flip at byte {at}"
        assert not reseal.verify(data[:at]).intact, f"a cut at byte {at}"


def test_a_forged_approval_is_intact_and_does_not_replay() -> None:
    forged = with_forged_head(awaiting_approval().bundle(), lambda it: it["turn"]["open"][0].update(stage="released"))
    verdict = reseal.verify(forged.to_bytes())
    assert (verdict.ok, verdict.intact, verdict.replayed) == (False, True, False)
    divergence = reseal.replay(reseal.Bundle.read(forged.to_bytes())).divergence
    assert divergence == reseal.Divergence(2, "turn.open.0.stage", '"released"', '"approval"')


def test_a_forged_step_of_a_child_does_not_replay() -> None:
    run = spawning()
    child = run.start_child("2.2")
    child.reply(answer("Paid."))
    forged = with_forged_head(child.bundle(), lambda head: head.update(replies=7))
    run.end_child("2.2", reseal.Run.restore(forged.root, forged.blocks))
    assert reseal.replay(run.bundle()).divergence == reseal.Divergence(3, "child.2.replies", "7", "1")


def test_an_erased_result_replays_once_the_claim_is_accepted(bundle: reseal.Bundle) -> None:
    data = erasing(bundle, b"receipt 17")
    assert not reseal.verify(data).ok
    with refused("erased"):
        reseal.Run.from_bundle(data)
    verdict = reseal.verify(data, root=bundle.root, allow_erased=True)
    assert (verdict.ok, verdict.erased, verdict.unchecked) == (True, [holding(bundle, b"receipt 17")], [])
    run = reseal.Run.from_bundle(data, allow_erased=True)
    assert run.context()["messages"][3]["content"] == "[erased]"
    assert run.bundle().to_bytes() == data


def test_an_erased_answer_leaves_its_step_unchecked(bundle: reseal.Bundle) -> None:
    data = erasing(bundle, b"Paid.")
    verdict = reseal.verify(data, allow_erased=True)
    assert (verdict.ok, verdict.unchecked) == (True, [5])
    run = reseal.Run.from_bundle(data, allow_erased=True)
    assert (run.status().state, run.status().text) == ("finished", None)
    assert run.input("Again.").state == "model"


def test_a_bundle_may_start_after_step_0_but_not_inside_the_window() -> None:
    run = awaiting_approval({**CLERK, "context_tokens": 100_000})
    run.deny("2.0")
    run.feed("overflow")
    run.reply(answer("The payment was denied."))
    run.reply(answer("Nothing was paid."))
    bundle = run.bundle()
    tails = (reseal.Bundle.gather(bundle.root, without(bundle, *list(bundle.chain)[:first]).blocks) for first in (5, 6))
    sound, short = (reseal.verify(tail.to_bytes()) for tail in tails)
    assert (sound.ok, sound.first, sound.steps) == (True, 5, 6)
    assert "inside the model's window" in short.problems[0]


def test_the_kept_run_of_a_real_model_verifies() -> None:
    data = (REPOSITORY / "examples/ollama/run.car").read_bytes()
    verdict = reseal.verify(data)
    assert (verdict.problems, verdict.unchecked) == ([], [])
    assert "tool" in [message["role"] for message in reseal.Run.from_bundle(data).context()["messages"]]


def test_a_skipped_step_is_damage_and_a_later_release_gets_no_verdict() -> None:
    bundle = reseal.Bundle.read((REPOSITORY / "vectors/format-1/bundles/thinker.car").read_bytes())
    (problem,) = reseal.verify(with_forged_head(bundle, lambda head: head.update(step=9)).to_bytes()).problems
    assert "the parent of step 9" in problem
    with refused("newer"):
        reseal.verify(with_forged_head(bundle, lambda head: head.update(future=1)).to_bytes())


@pytest.mark.parametrize("name", sorted(path.name for path in (REPOSITORY / "vectors/format-1/bundles").iterdir()))
def test_a_released_bundle_verifies(name: str) -> None:
    data = (REPOSITORY / "vectors/format-1/bundles" / name).read_bytes()
    assert reseal.verify(data, allow_erased=True).problems == []


def test_a_forged_bundle_is_not_forked() -> None:
    forged = with_forged_head(finished().bundle(), lambda head: head.update(replies=9))
    with refused("unverified", "differs in replies"):
        reseal.Run.from_bundle(forged.to_bytes())
