"""Later turns of a conversation, and runs that Pydantic AI resumes with deferred results."""

import pytest
from mock_model import Answer, call, in_order
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    RunContext,
    Tool,
    ToolApproved,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls
from test_pydantic_ai_support import (
    DONE,
    PAY,
    RUN,
    Shop,
    check_durable,
    every_runner,
    run,
    run_until_waiting,
)

import reseal

PAY_MILLER = call("pay", supplier="miller", cents=700)
TWO_TURNS = (Answer(calls=[PAY]), DONE, Answer(calls=[PAY_MILLER]), Answer("Both are paid."))


def saved_and_loaded(messages):
    return ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(messages))


@every_runner
def test_a_second_turn_in_the_same_block(model, runner):
    shop = Shop()
    model.script = in_order(*TWO_TURNS)

    def program():
        return runner(shop.agent(), "And the miller.", message_history=runner(shop.agent()).messages)

    assert check_durable(program, model, shop.ran).output == "Both are paid."
    assert shop.ran == ["pay baker 500", "pay miller 700"]


@every_runner
def test_a_second_turn_in_a_later_block(model, cli, runner):
    shop = Shop()
    model.script = in_order(*TWO_TURNS)
    with reseal.durable(RUN):
        history = saved_and_loaded(runner(shop.agent()).messages)

    def second_turn():
        return runner(shop.agent(), "And the miller.", message_history=history)

    assert run_until_waiting(second_turn, ask=["pay"]) == [("pay", "approval")]
    reseal.Client().approve(RUN)

    assert check_durable(second_turn, model, shop.ran, ask=["pay"]).output == "Both are paid."
    assert shop.ran == ["pay baker 500", "pay miller 700"]
    assert cli("verify", RUN)["ok"]


def test_a_second_turn_after_a_structured_output(model):
    model.script = in_order(*[Answer(calls=[call("final_result", response=count)]) for count in (12, 13)])
    agent = Shop().agent(output_type=int)
    with reseal.durable(RUN):
        history = saved_and_loaded(run(agent).messages)

    assert check_durable(lambda: run(agent, "And now?", message_history=history), model, []).output == 13


def approving_agent(shop, way, **options):
    """Its `pay` needs Pydantic AI's own approval, which is either declared or raised by the tool."""

    def pay(ctx: RunContext, supplier: str, cents: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return shop.pay(supplier, cents)

    tools = [shop.stock, Tool(pay, requires_approval=way == "declared")]
    return shop.agent(tools=tools, output_type=[str, DeferredToolRequests], **options)


both_ways = pytest.mark.parametrize("way", ["declared", "raised"])


@both_ways
@pytest.mark.parametrize("is_same_block", [True, False])
@pytest.mark.parametrize(("decision", "payments"), [(True, ["pay baker 500"]), (False, [])])
def test_the_frameworks_own_approval(model, cli, way, is_same_block, decision, payments):
    shop = Shop()
    agent = approving_agent(shop, way)
    model.script = in_order(Answer(calls=[call("stock"), PAY._replace(id="c1")]), DONE)
    with reseal.durable(RUN):
        first = run(agent)
    assert [asked.tool_name for asked in first.output.approvals] == ["pay"]

    def program():
        history = saved_and_loaded((run(agent) if is_same_block else first).messages)
        results = DeferredToolResults(approvals={"c1": decision})
        return run(agent, None, message_history=history, deferred_tool_results=results)

    assert check_durable(program, model, shop.ran).output == "Done."
    assert shop.ran == ["stock", *payments]
    assert cli("verify", RUN)["ok"]


@both_ways
def test_a_resumed_run_that_fails_after_its_write_does_not_repeat_it(model, way):
    shop = Shop()
    agent = approving_agent(shop, way)
    model.script = in_order(Answer(calls=[PAY._replace(id="c1")]), Answer(status=400), DONE)
    with reseal.durable(RUN):
        history = run(agent).messages

    def resume(decision=True):
        results = DeferredToolResults(approvals={"c1": decision})
        return run(agent, None, message_history=saved_and_loaded(history), deferred_tool_results=results)

    with pytest.raises(Exception, match="400"), reseal.durable(RUN):
        resume()
    with pytest.raises(reseal.Diverged), reseal.durable(RUN):
        resume(ToolApproved(override_args={"supplier": "baker", "cents": 450}))

    assert check_durable(resume, model, shop.ran).output == "Done."
    assert shop.ran == ["pay baker 500"]


@both_ways
def test_an_approval_that_a_handler_gives_at_once(model, way):
    shop = Shop()
    handler = HandleDeferredToolCalls(lambda ctx, requests: requests.build_results(approve_all=True))
    model.script = in_order(Answer(calls=[PAY]), DONE)

    check_durable(lambda: run(approving_agent(shop, way, capabilities=[handler])), model, shop.ran)
    assert shop.ran == ["pay baker 500"]


def test_a_deferred_call_gets_its_result_in_a_later_block(model):
    shop = Shop()

    def pay(supplier: str, cents: int) -> str:
        shop.ran.append("queued")
        raise CallDeferred(metadata={"job": 9})

    agent = shop.agent(tools=[pay], output_type=[str, DeferredToolRequests])
    model.script = in_order(Answer(calls=[PAY._replace(id="c1")]), DONE)
    first = check_durable(lambda: run(agent), model, shop.ran)
    assert first.output.metadata == {"c1": {"job": 9}}

    def resume():
        results = DeferredToolResults(calls={"c1": "receipt 9"})
        return run(agent, None, message_history=saved_and_loaded(first.messages), deferred_tool_results=results)

    assert check_durable(resume, model, shop.ran).output == "Done."
    assert model.questions[-1].results == ["receipt 9"]
    assert shop.ran == ["queued"]
