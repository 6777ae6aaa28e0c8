"""Several agents of the OpenAI Agents SDK in one run: hand-offs, agents as tools and guardrails."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    Handoff,
    InputGuardrailTripwireTriggered,
    Runner,
    handoff,
    input_guardrail,
)
from mock_model import Answer, MockModel, Question, call, in_order
from test_openai_agents_support import (
    DONE,
    PAY,
    RUN,
    Cli,
    Result,
    Shop,
    check_durable,
    run,
    run_streamed,
    run_until_waiting,
)

import reseal

both_runners = pytest.mark.parametrize("runner", [run, run_streamed])


def transfer_to(name: str) -> Answer:
    return Answer(calls=[call(f"transfer_to_{name}")])


@both_runners
def test_a_cycle_of_handoffs(model: MockModel, runner: Callable[..., Result]) -> None:
    shop = Shop()
    till: Agent[None] = Agent(name="till", model="small", tools=[shop.pay])
    office: Agent[None] = Agent(name="office", model="m", handoffs=[handoff(till)])
    front = shop.agent(name="front", tools=[shop.stock], handoffs=[office])
    till.handoffs.append(front)
    model.script = in_order(
        transfer_to("office"),
        transfer_to("till"),
        Answer(calls=[PAY]),
        transfer_to("front"),
        Answer(calls=[call("stock")]),
        DONE,
    )

    assert run_until_waiting(lambda: runner(front), ask=["pay"]) == [("pay", "approval")]
    reseal.Client().approve(RUN)

    result = check_durable(lambda: runner(front), model, shop.ran, ask=["pay"])
    assert result.last_agent is front
    assert shop.ran == ["pay baker 500", "stock"]
    assert reseal.Client().status(RUN)["state"] == "finished"


def test_a_handoff_that_makes_its_agent_as_it_runs(model: MockModel) -> None:
    shop = Shop()
    model.script = in_order(transfer_to("till"), Answer(calls=[PAY]), DONE)

    async def make_till(*_: object) -> Agent[Any]:
        return Agent(name="till", model="m", tools=[shop.pay])

    to_till = Handoff("transfer_to_till", "Pay.", {}, make_till, agent_name="till")
    check_durable(lambda: run(shop.agent(tools=[], handoffs=[to_till])), model, shop.ran)

    assert shop.ran == ["pay baker 500"]


def test_a_step_in_on_handoff_runs_once(model: MockModel) -> None:
    shop = Shop()
    model.script = in_order(transfer_to("till"), DONE)

    @reseal.step
    def ring_bell() -> None:
        shop.ran.append("bell")

    to_till = handoff(Agent(name="till", model="m"), on_handoff=lambda _: ring_bell())
    check_durable(lambda: run(shop.agent(handoffs=[to_till])), model, shop.ran)

    assert shop.ran == ["bell"]


def test_the_last_agent_is_recorded_in_a_second_turn(model: MockModel) -> None:
    shop = Shop()
    till: Agent[None] = Agent(name="till", model="m", tools=[shop.pay])
    model.script = in_order(transfer_to("till"), Answer("How much?"), Answer(calls=[PAY]), DONE)

    def program() -> Result:
        first = run(shop.agent(tools=[], handoffs=[till]))
        return run(first.last_agent, [*first.to_input_list(), {"role": "user", "content": "500."}])

    check_durable(program, model, shop.ran)
    assert shop.ran == ["pay baker 500"]


def delegating(clerks: int = 1) -> Callable[[Question], Answer]:
    """The manager asks each clerk, and a clerk looks at the stock, pays and reports."""

    def script(question: Question) -> Answer:
        if "clerk" in question.tools:
            return DONE if question.results else Answer(calls=[call("clerk", input="Pay.")] * clerks)
        return [Answer(calls=[call("stock")]), Answer(calls=[PAY]), Answer("Paid.")][len(question.results)]

    return script


def manager(shop: Shop, **options: Any) -> Agent[Any]:
    clerk: Agent[None] = Agent(name="clerk", model="m", tools=[shop.stock, shop.pay])
    return shop.agent(tools=[clerk.as_tool("clerk", "Pays suppliers.", **options)])


@both_runners
@pytest.mark.parametrize("options", [{}, {"on_stream": lambda _: None}], ids=["whole", "streamed"])
def test_a_call_inside_an_agent_tool_is_gated(
    model: MockModel, cli: Cli, runner: Callable[..., Result], options: dict[str, Any]
) -> None:
    shop = Shop()
    model.script = delegating()
    agent = manager(shop, **options)

    assert ("pay", "approval") in run_until_waiting(lambda: runner(agent), ask=["pay"])
    cli("approve", RUN)

    result = check_durable(lambda: runner(agent), model, shop.ran, ask=["pay"])
    assert shop.ran == ["stock", "pay baker 500"]
    assert len(model.questions) == result.context_wrapper.usage.requests == 5
    assert model.questions[-1].results == ["Paid."]
    cli("verify", "run.car", status=0)


def test_an_agent_tool_can_be_gated_itself(model: MockModel) -> None:
    shop = Shop()
    model.script = delegating()

    assert run_until_waiting(lambda: run(manager(shop)), ask=["clerk"]) == [("clerk", "approval")]
    reseal.Client().deny(RUN)

    check_durable(lambda: run(manager(shop)), model, shop.ran, ask=["clerk"])
    assert shop.ran == []


def test_two_equal_agent_tools_in_parallel(model: MockModel) -> None:
    shop = Shop()
    model.script = delegating(clerks=2)
    client = reseal.Client()

    assert run_until_waiting(lambda: run(manager(shop)), ask=["pay"]).count(("pay", "approval")) == 2
    for open_call in client.status(RUN)["calls"]:
        if open_call["state"] == "approval":
            client.approve(RUN, open_call["id"])

    check_durable(lambda: run(manager(shop)), model, shop.ran, ask=["pay"])
    assert shop.ran == ["stock", "stock", "pay baker 500", "pay baker 500"]


CHILD_PROGRAM = """
import reseal
from test_openai_agents_support import RUN, Shop, run
from test_openai_agents_teams import manager

with reseal.durable(RUN):
    run(manager(Shop()))
"""


def test_a_crash_inside_an_agent_tool_needs_no_person(model: MockModel) -> None:
    answer = delegating()

    def kill_after_the_payment(question: Question) -> Answer:
        if "paid 500" in question.results:
            child.kill()
            child.wait()
        return answer(question)

    model.script = kill_after_the_payment
    folders = [str(Path(__file__).parent), str(Path(reseal.__file__).parents[1])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}
    with subprocess.Popen([sys.executable, "-c", CHILD_PROGRAM], env=environment) as child:
        assert child.wait() == -signal.SIGKILL

    shop = Shop()
    model.script = answer
    assert check_durable(lambda: run(manager(shop)), model, shop.ran).final_output == "Done."
    assert shop.ran == []


def test_the_sdks_own_approval_inside_an_agent_tool_is_refused(model: MockModel) -> None:
    shop = Shop()
    shop.pay.needs_approval = True
    model.script = delegating()

    with pytest.raises(reseal.Stopped, match="'clerk' has needs_approval"), reseal.durable(RUN):
        run(manager(shop))

    assert shop.ran == ["stock"]


def test_a_guardrails_agent_is_recorded(model: MockModel) -> None:
    shop = Shop()
    shop_script = model.script
    model.script = lambda question: shop_script(question) if question.tools else Answer("fine")

    @input_guardrail
    async def is_polite(_context: Any, _agent: Any, prompt: Any) -> GuardrailFunctionOutput:
        verdict = await Runner.run(Agent(name="judge", model="m"), prompt)
        return GuardrailFunctionOutput(verdict.final_output, tripwire_triggered=verdict.final_output != "fine")

    check_durable(lambda: run(shop.agent(input_guardrails=[is_polite])), model, shop.ran)

    assert len(model.questions) == 4


@both_runners
def test_a_slow_guardrail_does_not_race_with_a_write(model: MockModel, runner: Callable[..., Result]) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)

    @input_guardrail
    async def refuse(*_: object) -> GuardrailFunctionOutput:
        await asyncio.sleep(0.2)
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    def program() -> None:
        with pytest.raises(InputGuardrailTripwireTriggered):
            runner(shop.agent(input_guardrails=[refuse]))

    check_durable(program, model, shop.ran, view=str)

    assert model.questions == []
    assert shop.ran == []
    assert refuse.run_in_parallel
