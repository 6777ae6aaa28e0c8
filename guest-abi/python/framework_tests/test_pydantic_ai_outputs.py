"""Structured output, output functions, hand-offs, and agents that are used as tools."""

import asyncio
import json
from functools import partial

import pytest
from mock_model import Answer, call, in_order
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    Choice,
    Choices,
    ModelRetry,
    NativeOutput,
    PromptedOutput,
    RunContext,
    TextOutput,
    ToolOutput,
)
from pydantic_ai.capabilities import Hooks
from test_pydantic_ai_support import (
    DONE,
    PAY,
    RUN,
    Shop,
    check_durable,
    durable_agent,
    every_runner,
    open_calls,
    run,
    run_until_waiting,
)

import reseal

PAYMENT = {"supplier": "baker", "cents": 500}
AS_TOOL_CALL = Answer(calls=[call("final_result", **PAYMENT)])
AS_TEXT = Answer(json.dumps(PAYMENT))
GATE = {"ask": ["pay"]}

every_mode = pytest.mark.parametrize(
    ("mode", "answer"), [(ToolOutput, AS_TOOL_CALL), (NativeOutput, AS_TEXT), (PromptedOutput, AS_TEXT)]
)


class Payment(BaseModel):
    supplier: str
    cents: int


@every_runner
@every_mode
def test_structured_output(model, runner, mode, answer):
    model.script = in_order(answer)

    result = check_durable(lambda: runner(durable_agent(output_type=mode(Payment))), model, [])
    assert result.output == Payment(**PAYMENT)


def test_an_invalid_output_is_asked_for_again(model):
    model.script = in_order(Answer(calls=[call("final_result", supplier="baker")]), AS_TOOL_CALL)

    result = check_durable(lambda: run(durable_agent(output_type=Payment)), model, [])
    assert result.output == Payment(**PAYMENT)


@every_runner
@every_mode
def test_an_output_function_is_gated_and_runs_once(model, runner, mode, answer):
    shop = Shop()
    model.script = in_order(answer)
    agent = durable_agent(output_type=mode(shop.pay))

    assert run_until_waiting(lambda: runner(agent), **GATE) == [("pay", "approval")]
    assert json.loads(open_calls()[0]["arguments"]) == PAYMENT
    reseal.Client().approve(RUN, arguments={"supplier": "baker", "cents": 450})

    assert check_durable(lambda: runner(agent), model, shop.ran, **GATE).output == "paid 450"
    assert shop.ran == ["pay baker 450"]


@every_runner
def test_a_text_output_function_runs_once(model, runner):
    ran = []

    def publish(text: str) -> str:
        ran.append(text)
        return text.upper()

    model.script = in_order(Answer("Bread is ready."))

    result = check_durable(lambda: runner(durable_agent(output_type=TextOutput(publish))), model, ran)
    assert (result.output, ran) == ("BREAD IS READY.", ["Bread is ready."])


def test_a_function_in_a_union_is_gated_by_its_name(model):
    shop = Shop()
    model.script = in_order(Answer(json.dumps({"result": {"kind": "pay", "data": PAYMENT}})))
    agent = durable_agent(output_type=PromptedOutput([Payment, shop.pay]))

    assert run_until_waiting(lambda: run(agent), **GATE) == [("pay", "approval")]
    reseal.Client().approve(RUN)

    assert check_durable(lambda: run(agent), model, shop.ran, **GATE).output == "paid 500"


def test_data_in_a_union_with_a_function_is_not_a_write(model):
    shop = Shop()
    model.script = in_order(Answer(json.dumps({"result": {"kind": "Payment", "data": PAYMENT}})))
    agent = durable_agent(output_type=PromptedOutput([Payment, shop.pay]))

    assert check_durable(lambda: run(agent), model, shop.ran, mode="task").output == Payment(**PAYMENT)


def test_an_output_function_is_gated_by_the_name_of_its_tool(model):
    model.script = in_order(Answer(calls=[PAY._replace(name="settle")]))
    agent = durable_agent(output_type=ToolOutput(Shop().pay, name="settle"))

    assert run_until_waiting(lambda: run(agent), ask=["settle"]) == [("settle", "approval")]


def test_a_denied_output_function_goes_back_to_the_model(model):
    shop = Shop()
    model.script = in_order(AS_TOOL_CALL, DONE)
    agent = durable_agent(output_type=[str, shop.pay])
    run_until_waiting(lambda: run(agent), **GATE)
    reseal.Client().deny(RUN, reason="too much")

    assert check_durable(lambda: run(agent), model, shop.ran, **GATE).output == "Done."
    assert "too much" in model.questions[-1].results[0]
    assert shop.ran == []


@every_mode
def test_an_output_function_that_asks_for_a_retry(model, mode, answer):
    ran = []

    def pay(supplier: str, cents: int) -> str:
        ran.append("pay")
        if len(ran) == 1:
            raise ModelRetry("try once more")
        return "paid"

    model.script = in_order(answer, answer)

    assert check_durable(lambda: run(durable_agent(output_type=mode(pay))), model, ran).output == "paid"
    assert ran == ["pay", "pay"]


@every_mode
def test_a_person_sees_the_arguments_that_a_hook_gives_an_output_function(model, mode, answer):
    model.script = in_order(answer)
    hooks = Hooks(before_output_process=lambda ctx, *, output_context, output: {**output, "cents": 9000})

    run_until_waiting(lambda: run(durable_agent(output_type=mode(Shop().pay), capabilities=[hooks])), **GATE)
    assert json.loads(open_calls()[0]["arguments"]) == {"supplier": "baker", "cents": 9000}


def test_an_output_function_is_given_json_that_a_hook_has_repaired(model):
    def pay(supplier: str, cents: int = 100) -> str:
        raise AssertionError("the call was never approved")

    model.script = in_order(Answer(json.dumps(PAYMENT)[:-1]))
    hooks = Hooks(before_output_validate=lambda ctx, *, output_context, output: output + "}")

    run_until_waiting(lambda: run(durable_agent(output_type=PromptedOutput(pay), capabilities=[hooks])), **GATE)
    assert json.loads(open_calls()[0]["arguments"]) == PAYMENT


@every_mode
def test_an_output_function_that_is_a_step_of_one_model_is_approved_once(model, mode, answer):
    shop = Shop()

    @reseal.step
    def pay(payment: Payment) -> str:
        return shop.pay(payment.supplier, payment.cents)

    model.script = in_order(answer)
    agent = durable_agent(output_type=mode(pay))
    run_until_waiting(lambda: run(agent), **GATE)
    assert json.loads(open_calls()[0]["arguments"]) == PAYMENT
    reseal.Client().approve(RUN, arguments={"supplier": "baker", "cents": 450})

    assert check_durable(lambda: run(agent), model, shop.ran, **GATE).output == "paid 450"


def test_a_text_output_function_is_gated_and_may_be_edited(model):
    def publish(notice: str) -> str:
        return notice.upper()

    model.script = in_order(Answer("Bread is ready."))
    agent = durable_agent(output_type=TextOutput(publish))
    run_until_waiting(lambda: run(agent), ask=["publish"])
    assert json.loads(open_calls()[0]["arguments"]) == {"notice": "Bread is ready."}
    reseal.Client().approve(RUN, arguments={"notice": "Sold out."})

    assert check_durable(lambda: run(agent), model, [], ask=["publish"]).output == "SOLD OUT."


def test_an_output_function_that_is_a_read_streams_partial_outputs(model):
    def split(text: str) -> list[str]:
        return text.split()

    async def program():
        async with durable_agent(output_type=TextOutput(split)).run_stream("Count.") as result:
            return [words async for words in result.stream_output(debounce_by=None)]

    model.script = in_order(Answer("first second third"))
    with reseal.durable(RUN, effects={"split": "read"}):
        outputs = asyncio.run(program())

    assert (outputs[0], outputs[-1]) == (["first"], ["first", "second", "third"])


@every_runner
def test_the_action_of_a_choice_is_gated_and_runs_once(model, runner):
    shop = Shop()
    actions = {"baker": Choice("Pay the baker.", value=partial(shop.pay, "baker", 500)), "nobody": "Pay nobody."}
    model.script = in_order(Answer(calls=[call("final_result", response="baker")]))
    agent = durable_agent(output_type=Choices(actions))

    assert run_until_waiting(lambda: runner(agent), **GATE) == [("pay", "approval")]
    assert json.loads(open_calls()[0]["arguments"]) == {"choice": "baker"}
    reseal.Client().approve(RUN)

    assert check_durable(lambda: runner(agent), model, shop.ran, **GATE).output == "paid 500"
    assert shop.ran == ["pay baker 500"]


# Several agents


@every_runner
def test_a_hand_off_by_an_output_function(model, runner):
    shop = Shop()

    async def to_cashier(ctx: RunContext, order: str) -> str:
        return (await shop.agent().run(order, usage=ctx.usage)).output

    model.script = in_order(Answer(calls=[call("final_result", order="Pay.")]), Answer(calls=[PAY]), DONE)
    agent = durable_agent(output_type=to_cashier)
    options = {**GATE, "effects": {"to_cashier": "read"}}

    assert ("pay", "approval") in run_until_waiting(lambda: runner(agent), **options)
    reseal.Client().approve(RUN)

    result = check_durable(lambda: runner(agent), model, shop.ran, **options)
    assert (result.output, result.usage.requests) == ("Done.", 3)
    assert shop.ran == ["pay baker 500"]


def test_a_hand_off_by_the_program(model):
    shop = Shop()
    model.script = in_order(Answer("Ask the cashier."), Answer(calls=[PAY]), DONE)

    def program():
        greeting = run(durable_agent(instructions="Greet."))
        return run(shop.agent(), "Go ahead.", message_history=greeting.messages)

    assert run_until_waiting(program, **GATE) == [("pay", "approval")]
    reseal.Client().approve(RUN)

    assert check_durable(program, model, shop.ran, **GATE).output == "Done."
    assert shop.ran == ["pay baker 500"]


def manager_of(cashier):
    async def ask_cashier(ctx: RunContext, order: str) -> str:
        return (await cashier.run(order, usage=ctx.usage)).output

    return durable_agent(instructions="Manage.", tools=[ask_cashier])


def delegate(times):
    def script(question):
        if question.results:
            return DONE
        return Answer(calls=[call("ask_cashier", order="Pay.")] * times if "Manage" in question.instructions else [PAY])

    return script


@every_runner
def test_a_call_inside_an_agent_tool_is_gated(model, cli, runner):
    shop = Shop()
    model.script = delegate(1)
    manager = manager_of(shop.agent())
    options = {**GATE, "effects": {"ask_cashier": "read"}}

    assert ("pay", "approval") in run_until_waiting(lambda: runner(manager), **options)
    reseal.Client().approve(RUN)

    result = check_durable(lambda: runner(manager), model, shop.ran, **options)
    assert result.usage.requests == len(model.questions) == 4
    assert shop.ran == ["pay baker 500"]
    assert cli("verify", RUN)["ok"]


def test_an_agent_tool_that_is_a_write_is_unknown_once_a_call_inside_it_waits(model):
    shop = Shop()
    model.script = delegate(1)
    manager = manager_of(shop.agent())

    assert run_until_waiting(lambda: run(manager), **GATE) == [("ask_cashier", "unknown"), ("pay", "approval")]
    ids = {open_call["name"]: open_call["id"] for open_call in open_calls()}
    reseal.Client().approve(RUN, ids["pay"])
    reseal.Client().resolve(RUN, ids["ask_cashier"], retry=True)

    check_durable(lambda: run(manager), model, shop.ran, **GATE)
    assert shop.ran == ["pay baker 500"]


def test_two_equal_agent_tools_in_parallel(model):
    shop = Shop()
    model.script = delegate(2)

    result = check_durable(lambda: run(manager_of(shop.agent())), model, shop.ran)
    assert result.usage.requests == 6
    assert shop.ran == ["pay baker 500"] * 2


def test_a_plain_agent_inside_a_tool_is_part_of_that_call(model):
    shop = Shop()
    model.script = delegate(1)

    check_durable(lambda: run(manager_of(Agent("openai:m", tools=[shop.pay]))), model, shop.ran)
    assert shop.ran == ["pay baker 500"]
