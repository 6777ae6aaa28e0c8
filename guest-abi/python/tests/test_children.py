"""A run that starts others."""

import reseal
from support import answer, call, calling, finished_with_child, refused, spawning


def test_a_child_runs_on_its_own_and_its_answer_reaches_the_parent() -> None:
    run = spawning()
    assert (run.status().state, list(run.status().children)) == ("children", ["2.2"])
    child = run.start_child("2.2")
    assert child.id != run.id
    assert child.context()["messages"][-1] == {"role": "user", "content": "Pay the baker."}
    assert child.reply(calling(call("pay", '{"cents": 500}'))).state == "approval"
    with refused("out_of_turn"):
        run.end_child("2.2", child)
    child.deny("2.0")
    child.reply(answer("I was not allowed to."))
    assert run.end_child("2.2", child).state == "model"
    assert "I was not allowed to." in run.context()["messages"][-1]["content"]
    with refused("out_of_turn"):
        run.start_child("2.2")


def test_a_bundle_holds_and_replays_its_children() -> None:
    data = finished_with_child().bundle().to_bytes()
    verdict = reseal.verify(data)
    assert (verdict.ok, verdict.steps, verdict.children) == (True, 4, 1)
    assert reseal.Bundle.read(data).to_bytes() == data


def test_a_fork_gives_up_a_live_child() -> None:
    fork = reseal.Run.from_bundle(spawning().bundle().to_bytes())
    assert (fork.status().state, fork.status().children) == ("unknown", {})
    assert list(fork.resolve("2.2", "retry").children) == ["2.2"]
