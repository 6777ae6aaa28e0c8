"""A run, as a caller drives it. The rules themselves are the vectors' to test."""

import json

import pytest

import reseal
from support import CLERK, LOOK, PAY, answer, awaiting_approval, call, calling, finished, refused


def states(status: reseal.Status) -> dict[str, str]:
    return {it.id: it.state for it in status.calls}


def test_an_episode_goes_from_input_to_answer() -> None:
    run = reseal.Run.start(CLERK)
    assert (run.status().step, run.status().state) == (0, "idle")
    assert run.input("Pay the baker.").state == "model"
    (waiting,) = run.reply(calling(call("pay", '{"cents": 500}'))).calls
    assert (waiting.id, waiting.name, waiting.arguments, waiting.state) == ("2.0", "pay", '{"cents": 500}', "approval")
    assert states(run.approve("2.0")) == {"2.0": "ready"}
    assert run.result("2.0", "receipt 17").state == "model"
    status = run.reply(answer("Paid."))
    assert (status.step, status.state, status.text, status.root) == (5, "finished", "Paid.", run.root)


def test_equal_runs_share_a_root_and_no_key() -> None:
    first, second = awaiting_approval().status(), awaiting_approval().status()
    assert first.root == second.root
    assert first.calls[0].key != second.calls[0].key


def test_an_erasable_run_is_salted_and_reads_the_same() -> None:
    first, second = (finished({**CLERK, "erasable": True}) for _ in range(2))
    assert first.root != second.root
    assert first.context() == second.context() == finished().context()


def test_a_refusal_changes_nothing() -> None:
    run = awaiting_approval()
    before = run.status()
    with refused("out_of_turn"):
        run.result("2.0", "paid early")
    with refused("stale"):
        run.approve("2.0", step=1)
    with refused("arguments"):
        run.approve("2.0", '{"cents": "many"}')
    assert run.status() == before
    assert b"paid early" not in run.bundle().to_bytes()
    assert run.approve("2.0", '{"cents": 5}', step=2).calls[0].arguments == '{"cents": 5}'


def test_a_restart_keeps_the_key_and_doubts_a_released_write() -> None:
    run = awaiting_approval()
    (released,) = run.approve("2.0").calls
    again = reseal.Run.restore(run.root, run.blocks, run_id=run.id)
    assert (again.root, again.status().state, again.status().calls[0].key) == (run.root, "unknown", released.key)
    assert again.result("2.0", "paid").root == run.result("2.0", "paid").root


@pytest.mark.parametrize(("outcome", "state"), [("done", "model"), ("failed", "model"), ("retry", "tools")])
def test_a_fork_gives_up_a_released_write(outcome: str, state: str) -> None:
    run = awaiting_approval()
    (released,) = run.approve("2.0").calls
    fork = reseal.Run.restore(run.root, run.blocks)
    assert (fork.status().step, states(fork.status())) == (4, {"2.0": "unknown"})
    assert fork.status().calls[0].key != released.key
    assert fork.resolve("2.0", outcome, "asked the bank").state == state


def test_a_denial_reaches_the_model() -> None:
    run = awaiting_approval()
    assert run.deny("2.0", "too dear").state == "model"
    assert "too dear" in run.context()["messages"][-1]["content"]


def test_usage_spends_a_budget_and_a_grant_raises_it() -> None:
    run = reseal.Run.start({**CLERK, "limits": {"tokens_per_episode": 10}})
    run.input("Look.")
    status = run.reply(calling(call("look")), usage={"prompt_tokens": 8, "completion_tokens": 3})
    assert (status.state, status.reason) == ("halted", "tokens_per_episode")
    assert run.grant("tokens_per_episode", 1).state == "tools"


def test_a_repeated_failure_is_resumed_or_cancelled() -> None:
    run = reseal.Run.start(CLERK)
    run.input("Look.")
    for _ in range(2):
        status = run.result(run.reply(calling(call("look"))).calls[0].id, "no such order", error=True)
    assert status.reason == "repeated_failure"
    assert run.resume().state == "model"
    assert run.cancel().state == "idle"


def test_a_cut_off_call_does_not_run() -> None:
    run = reseal.Run.start(CLERK)
    run.input("Look.")
    assert run.reply(calling(call("look")), finish_reason="length").calls == []


def test_a_check_judges_the_answer() -> None:
    run = finished({**CLERK, "check": True})
    assert run.check(False, "no receipt").state == "model"
    assert run.reply(answer("Paid; receipt 17.")).state == "check"
    assert run.check(True).state == "finished"


def test_memory_keeps_its_digits() -> None:
    run = reseal.Run.start({})
    run.input("Remember.")
    run.reply(calling(call("memory_patch", '{"intents": {"price": 1.50}}')))
    assert run.memory() == '{"intents":{"price":1.50}}'


def test_the_spec_reads_back_as_the_same_definition() -> None:
    run = finished()
    assert json.loads(run.spec()["tools"][0]["parameters"]) == PAY["parameters"]
    assert reseal.define(run.spec()).cid == run.status().definition


def test_the_types_name_every_field_of_a_spec() -> None:
    spec = finished({**CLERK, "personas": [{"name": "scribe"}], "policies": [{"text": "Be brief."}]}).spec()
    assert spec["personas"][0].keys() == reseal.Persona.__annotations__.keys()
    assert spec["policies"][0].keys() == reseal.Policy.__annotations__.keys()
    outside_loop = reseal.Run.start({"planes": [], "outside": {}}).spec()
    with_schema = reseal.Run.start({"output_schema": {}}).spec()
    assert spec.keys() | outside_loop.keys() | with_schema.keys() == reseal.Spec.__annotations__.keys()
    assert spec["tools"][0].keys() == reseal.Tool.__annotations__.keys()
    assert spec["planes"][0].keys() == reseal.Plane.__annotations__.keys()


def test_binding_names_the_tool_that_differs() -> None:
    run = awaiting_approval()
    run.bind([LOOK, PAY])
    with refused("binding", '"pay".*effect'):
        run.bind([LOOK, {**PAY, "effect": "read"}])


def test_an_unchecked_keyword_is_reported() -> None:
    (report,) = reseal.define({"tools": [{"name": "mail", "parameters": {"format": "email"}}]}).unchecked
    assert "format" in report


def test_a_definition_holds_4096_tools() -> None:
    """This limit and the next are too large to write out as vectors."""
    tools = [{"name": f"t{number}"} for number in range(4097)]
    assert reseal.define({"tools": tools[:-1], "planes": []}).cid
    with refused("definition", "4097 tools.*4096"):
        reseal.define({"tools": tools, "planes": []})


def test_a_descriptor_holds_one_mebibyte() -> None:
    (bare,) = (block for block in reseal.define({"tools": [{"name": "t"}]}).blocks.values() if block.startswith(b"{"))
    description = "x" * ((1 << 20) - len(bare))
    assert reseal.define({"tools": [{"name": "t", "description": description}]}).cid
    with refused("definition", "1048577 bytes"):
        reseal.define({"tools": [{"name": "t", "description": description + "x"}]})


def test_a_reply_that_was_cut_off_or_filtered_runs_nothing() -> None:
    run = reseal.Run.start({"mode": "auto", "tools": [{"name": "pay"}]})
    run.input("Pay.")
    paying = {"tool_calls": [{"function": {"name": "pay", "arguments": "{}"}}]}
    with refused("provider", "content_filter"):
        run.reply(paying, finish_reason="content_filter")
    assert run.reply(paying, finish_reason="MAX_TOKENS").calls == []
    assert run.reply(paying, finish_reason="tool_calls").calls[0].state == "ready"
