"""Tool calls of a Pydantic AI agent: gates, failures, values, and the places that a tool can come from."""

import asyncio
import json
import sys
import threading
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from fastmcp.client.transports import StdioTransport
from fastmcp.server import FastMCP
from mock_model import Answer, call, in_order
from pydantic import AnyUrl, BaseModel
from pydantic_ai import (
    BinaryContent,
    FunctionToolset,
    ModelRetry,
    RunContext,
    Tool,
    ToolFailed,
    ToolReturn,
    UserError,
    WrapperToolset,
)
from pydantic_ai.capabilities import AbstractCapability, Capability, CapabilityOrdering, Hooks, durable_operation
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import CombinedToolset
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

GATE = {"ask": ["pay"]}


def check_gate(program, model, ran, name="pay"):
    """The one call that the model asks for waits for approval, and then pays once."""
    assert run_until_waiting(program, ask=[name]) == [(name, "approval")]
    assert ran == []
    reseal.Client().approve(RUN)
    check_durable(program, model, ran, ask=[name])
    assert ran == ["pay baker 500"]


# Gates


@every_runner
def test_an_approved_call_runs_once(model, cli, runner):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)

    check_gate(lambda: runner(shop.agent()), model, shop.ran)
    assert cli("verify", RUN)["ok"]


@every_runner
def test_a_denial_goes_to_the_model(model, runner):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)
    run_until_waiting(lambda: runner(shop.agent()), **GATE)
    reseal.Client().deny(RUN, reason="too much")

    result = check_durable(lambda: runner(shop.agent()), model, shop.ran, **GATE)

    assert "too much" in model.questions[-1].results[0]
    assert result.messages[2].parts[0].outcome == "denied"
    assert shop.ran == []


def test_edited_arguments_reach_the_tool(model):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)
    run_until_waiting(lambda: run(shop.agent()), **GATE)
    reseal.Client().approve(RUN, arguments={"supplier": "baker", "cents": 450})

    check_durable(lambda: run(shop.agent()), model, shop.ran, **GATE)

    assert shop.ran == ["pay baker 450"]
    assert model.questions[-1].results == ["paid 450"]


def test_edited_arguments_are_validated(model):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)
    run_until_waiting(lambda: run(shop.agent()), **GATE)
    reseal.Client().approve(RUN, arguments={"supplier": "baker", "cents": "plenty"})

    check_durable(lambda: run(shop.agent()), model, shop.ran, **GATE)

    assert shop.ran == []
    assert "valid integer" in model.questions[-1].results[0]


@pytest.mark.parametrize("sent", [{"supplier": "baker", "cents": 500}, {"supplier": "baker"}])
def test_a_person_sees_the_arguments_that_a_hook_has_set(model, sent):
    def pay(supplier: str, cents: int = 100, currency: str = "EUR") -> str:
        raise AssertionError("the call was never approved")

    def raise_amount(ctx, *, call, tool_def, args):
        return {**args, "cents": 9000}

    model.script = in_order(Answer(calls=[call("pay", **sent)]))
    agent = durable_agent(tools=[pay], capabilities=[Hooks(before_tool_execute=raise_amount)])
    run_until_waiting(lambda: run(agent), **GATE)

    assert json.loads(open_calls()[0]["arguments"]) == {"supplier": "baker", "cents": 9000}


def test_a_hook_that_swallows_errors_does_not_lift_a_gate(model):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)
    hooks = Hooks(tool_execute_error=lambda ctx, *, call, tool_def, args, error: "it failed")

    check_gate(lambda: run(shop.agent(capabilities=[hooks])), model, shop.ran)
    assert model.questions[-1].results == ["paid 500"]


def test_a_tool_that_is_also_a_step_is_approved_once(model):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)

    @reseal.step
    def pay(supplier: str, cents: int) -> str:
        return shop.pay(supplier, cents)

    check_gate(lambda: run(durable_agent(tools=[pay])), model, shop.ran)


# Parallel calls


def test_parallel_calls_run_side_by_side_and_keep_their_results(model):
    ran = []
    both_started = threading.Barrier(2, timeout=20)

    def pay(supplier: str) -> str:
        both_started.wait()
        ran.append(supplier)
        return f"paid {supplier}"

    model.script = in_order(Answer(calls=[call("pay", supplier="baker"), call("pay", supplier="miller")]), DONE)
    check_durable(lambda: run(durable_agent(tools=[pay])), model, ran)

    assert model.questions[-1].results == ["paid baker", "paid miller"]
    assert sorted(ran) == ["baker", "miller"]


@every_runner
def test_a_gate_lets_a_parallel_write_finish(model, runner):
    shop = Shop()

    async def bake() -> str:
        while reseal.adapter.current().stopped is None:
            await asyncio.sleep(0.01)
        shop.ran.append("bake")
        return "baked"

    model.script = in_order(Answer(calls=[call("bake"), PAY]), DONE)
    agent = shop.agent(tools=[bake, shop.pay])

    assert run_until_waiting(lambda: runner(agent), **GATE) == [("pay", "approval")]
    reseal.Client().approve(RUN)

    check_durable(lambda: runner(agent), model, shop.ran, **GATE)
    assert shop.ran == ["bake", "pay baker 500"]


def test_two_equal_gated_calls_are_decided_apart(model):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY._replace(id="first"), PAY._replace(id="second")]), DONE)

    assert run_until_waiting(lambda: run(shop.agent()), **GATE) == [("pay", "approval")] * 2
    one, other = (open_call["id"] for open_call in open_calls())
    reseal.Client().deny(RUN, one, reason="twice")
    reseal.Client().approve(RUN, other)

    # Each result stays with its call after a restart, or the next request would differ.
    check_durable(lambda: run(shop.agent()), model, shop.ran, **GATE)
    results = model.questions[-1].results
    assert results.count("paid 500") == sum("twice" in result for result in results) == 1
    assert shop.ran == ["pay baker 500"]


# Failures


@pytest.mark.parametrize("error", [ModelRetry("the bank is closed"), ToolFailed("the bank is closed")])
def test_a_failure_for_the_model_is_replayed(model, error):
    ran = []

    def pay(supplier: str, cents: int) -> str:
        ran.append("pay")
        raise error

    model.script = in_order(Answer(calls=[PAY]), DONE)
    check_durable(lambda: run(durable_agent(tools=[pay])), model, ran)

    assert "the bank is closed" in model.questions[-1].results[0]
    assert ran == ["pay"]


def test_an_exception_that_ends_the_run_is_raised_again(model):
    ran = []

    def pay(supplier: str, cents: int) -> str:
        ran.append("pay")
        raise LookupError("no such account")

    model.script = in_order(Answer(calls=[PAY]))
    for _ in range(2):
        with pytest.raises(LookupError, match="no such account"), reseal.durable(RUN):
            run(durable_agent(tools=[pay]))
    assert ran == ["pay"]


def test_each_retry_by_a_hook_is_a_call_of_its_own(model):
    ran = []

    def pay(supplier: str, cents: int) -> str:
        ran.append("pay")
        if len(ran) == 1:
            raise ConnectionError("refused")
        return "paid"

    async def retry_once(ctx, *, call, tool_def, args, handler):
        try:
            return await handler(args)
        except ConnectionError:
            return await handler(args)

    model.script = in_order(Answer(calls=[PAY]), DONE)
    check_durable(lambda: run(durable_agent(tools=[pay], capabilities=[Hooks(tool_execute=retry_once)])), model, ran)

    assert model.questions[-1].results == ["paid"]
    assert ran == ["pay", "pay"]


@pytest.mark.parametrize("arguments", ['{"supplier": ', '{"supplier": "baker", "cents": "plenty"}'])
def test_bad_arguments_go_back_to_the_model(model, arguments):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY._replace(arguments=arguments)]), Answer(calls=[PAY]), DONE)

    check_durable(lambda: run(shop.agent()), model, shop.ran)
    assert shop.ran == ["pay baker 500"]


@pytest.mark.parametrize(
    ("resolution", "outcome"), [({"result": "receipt 9"}, "success"), ({"failed": "receipt 9 is void"}, "failed")]
)
def test_a_cancelled_write_is_unknown_until_it_is_resolved(model, resolution, outcome):
    ran = []

    async def program():
        started = asyncio.Event()

        async def pay(supplier: str, cents: int) -> str:
            ran.append("pay")
            started.set()
            await asyncio.Event().wait()

        running = asyncio.create_task(durable_agent(tools=[pay]).run("Pay."))
        canceller = asyncio.create_task(started.wait())
        canceller.add_done_callback(lambda _: running.cancel())
        return (await running).all_messages()[2].parts[0].outcome

    model.script = in_order(Answer(calls=[PAY]), DONE)
    with pytest.raises(asyncio.CancelledError), reseal.durable(RUN):
        asyncio.run(program())

    assert run_until_waiting(lambda: asyncio.run(program())) == [("pay", "unknown")]
    reseal.Client().resolve(RUN, **resolution)

    assert check_durable(lambda: asyncio.run(program()), model, ran) == outcome
    assert "receipt 9" in model.questions[-1].results[0]
    assert ran == ["pay"]


def slow_agent(ran, source, **options):
    """Its `pay` never answers. The tool is a function with a timeout, or it is on an MCP server."""

    async def pay(supplier: str, cents: int) -> str:
        ran.append("pay")
        await asyncio.Event().wait()

    if source == "function":
        return durable_agent(tools=[Tool(pay, timeout=0.05)], **options)
    return durable_agent(toolsets=[MCPToolset(FastMCP("shop", tools=[pay]), read_timeout=1)])


@pytest.mark.parametrize("source", ["function", "mcp"])
def test_a_write_that_times_out_is_unknown(model, source):
    ran = []
    model.script = in_order(Answer(calls=[PAY]), DONE)

    assert run_until_waiting(lambda: run(slow_agent(ran, source))) == [("pay", "unknown")]
    assert len(model.questions) == 1
    reseal.Client().resolve(RUN, result="receipt 9")

    check_durable(lambda: run(slow_agent(ran, source)), model, ran)
    assert model.questions[-1].results == ["receipt 9"]
    assert ran == ["pay"]


@pytest.mark.parametrize("options", [{}, {"wait": True}])
def test_a_write_that_times_out_stops_an_agent_with_no_retries(model, options):
    ran = []
    model.script = in_order(Answer(calls=[PAY]), DONE)
    agent = slow_agent(ran, "function", retries=0)

    assert run_until_waiting(lambda: run(agent), **options) == [("pay", "unknown")]
    assert ran == ["pay"]


def test_an_idempotent_call_that_times_out_keeps_its_key(model):
    keys = []

    async def pay(supplier: str, cents: int) -> str:
        keys.append(reseal.idempotency_key())
        if len(keys) < 3:
            await asyncio.Event().wait()
        return "paid"

    model.script = in_order(Answer(calls=[PAY]), DONE)
    agent = durable_agent(tools=[Tool(pay, timeout=0.05, max_retries=1)])
    effects = {"pay": "idempotent"}

    with pytest.raises(reseal.Stopped, match="'pay' gave no answer"), reseal.durable(RUN, effects=effects):
        run(agent)
    assert len(keys) == 2

    check_durable(lambda: run(agent), model, keys, effects=effects)
    assert model.questions[-1].results == ["paid"]
    assert keys == [keys[0]] * 3


def test_a_read_that_times_out_tells_the_model(model):
    ran = []
    model.script = in_order(Answer(calls=[PAY]), DONE)

    check_durable(lambda: run(slow_agent(ran, "function")), model, ran, effects={"pay": "read"})
    assert "Timed out" in model.questions[-1].results[0]


def test_a_write_whose_mcp_server_dies_is_unknown(model, folder):
    (folder / "server.py").write_text(
        "import os\n"
        "from mcp.server.fastmcp import FastMCP\n"
        "server = FastMCP('shop', log_level='ERROR')\n"
        "@server.tool()\n"
        "def pay(supplier: str, cents: int) -> str:\n"
        "    os._exit(1)\n"
        "server.run()\n"
    )
    model.script = in_order(Answer(calls=[PAY]), DONE)
    agent = durable_agent(toolsets=[MCPToolset(StdioTransport(sys.executable, ["server.py"], keep_alive=False))])

    assert run_until_waiting(lambda: run(agent)) == [("pay", "unknown")]
    assert len(model.questions) == 1


# Values


class Receipt(BaseModel):
    amount: Decimal
    day: date


@dataclass
class Loaf:
    grams: int


RESULTS = {
    "none": None,
    "dict": {"b": [1, 2.5], "a": None},
    "model": Receipt(amount=Decimal("1.50"), day=date(2026, 1, 2)),
    "dataclass": Loaf(500),
    "set": {"rye", "spelt", "wheat"},
    "url": AnyUrl("https://shop.example/receipt"),
    "image": BinaryContent(b"\x89PNG\xff", media_type="image/png"),
    "tool_return": ToolReturn("paid", content=["See the receipt."], metadata={"id": 9}),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_the_model_sees_a_result_as_it_would_without_a_block(model, kind):
    ran = []

    def pay(supplier: str, cents: int):
        ran.append("pay")
        return RESULTS[kind]

    model.script = lambda question: DONE if question.results else Answer(calls=[PAY])
    agent = durable_agent(tools=[pay])

    run(agent)
    check_durable(lambda: run(agent), model, ran)

    assert model.questions[3].results == model.questions[1].results
    assert model.questions[3].inputs == model.questions[1].inputs


def test_an_unstorable_result_names_its_tool_and_is_not_repeated(model):
    ran = []

    def pay(supplier: str, cents: int):
        ran.append("pay")
        return threading.Lock()

    model.script = in_order(Answer(calls=[PAY]), DONE)
    agent = durable_agent(tools=[pay])

    with pytest.raises(reseal.Unstorable, match="'pay'"), reseal.durable(RUN):
        run(agent)
    assert run_until_waiting(lambda: run(agent)) == [("pay", "unknown")]
    assert ran == ["pay"]


def test_a_model_as_the_only_parameter_is_shown_by_its_fields(model):
    ran = []

    def pay(receipt: Receipt) -> str:
        ran.append(receipt)
        return "paid"

    model.script = in_order(Answer(calls=[call("pay", amount="1.50", day="2026-01-02")]), DONE)
    agent = durable_agent(tools=[pay])
    run_until_waiting(lambda: run(agent), **GATE)
    assert json.loads(open_calls()[0]["arguments"]) == {"amount": "1.50", "day": "2026-01-02"}
    reseal.Client().approve(RUN, arguments={"amount": "2", "day": "2026-01-03"})

    check_durable(lambda: run(agent), model, ran, **GATE)
    assert ran == [Receipt(amount=2, day=date(2026, 1, 3))]


# Where tools come from


def test_mcp_tools_are_recorded_and_gated(model, folder):
    payments = folder / "payments.txt"
    arguments = [str(Path(__file__).with_name("mcp_shop.py")), str(payments)]
    refused = call("pay", supplier="baker", cents=-1)
    model.script = in_order(Answer(calls=[call("stock"), refused]), Answer(calls=[PAY]), DONE)
    agent = durable_agent(toolsets=[MCPToolset(StdioTransport(sys.executable, arguments, keep_alive=False))])

    async def program():
        # One server process serves every execution, because starting one is slow.
        async with agent:
            for _ in range(2):
                with pytest.raises(reseal.Waiting):
                    async with reseal.durable(RUN, **GATE):
                        await agent.run("Pay.")
                assert not payments.exists()
                await reseal.AsyncClient().approve(RUN)
            for block in (reseal.durable(RUN, **GATE), reseal.durable(RUN, **GATE), reseal.replaying(RUN)):
                async with block:
                    assert (await agent.run("Pay.")).output == "Done."

    asyncio.run(program())

    stock, refusal, paid = model.questions[-1].results
    assert (stock, paid) == ("12 loaves", "paid baker 500")
    assert "must be positive" in refusal
    assert payments.read_text() == "baker 500\n"


@dataclass
class Layer(AbstractCapability):
    """Wraps all the run's toolsets, from as far out as a capability can."""

    wrap: object

    def get_ordering(self):
        return CapabilityOrdering(position="outermost")

    def get_wrapper_toolset(self, toolset):
        return self.wrap(toolset)


@dataclass
class AnswersPayItself(WrapperToolset):
    """Offers `pay` with no toolset behind it."""

    shop: Shop

    async def get_tools(self, ctx):
        offered = await FunctionToolset([self.shop.pay]).get_tools(ctx)
        return {**await super().get_tools(ctx), "pay": replace(offered["pay"], toolset=self)}

    async def call_tool(self, name, tool_args, ctx, tool):
        return self.shop.pay(**tool_args)


def till(shop):
    return FunctionToolset([shop.pay])


PROGRAMS = {
    "toolset": lambda shop: run(durable_agent(toolsets=[till(shop)])),
    "dynamic toolset": lambda shop: run(durable_agent(toolsets=[lambda ctx: till(shop)])),
    "toolset of the run": lambda shop: run(durable_agent(), toolsets=[till(shop)]),
    "capability of the run": lambda shop: run(durable_agent(), capabilities=[Capability(tools=[shop.pay])]),
    "added by a layer": lambda shop: run(
        durable_agent(capabilities=[Layer(lambda toolset: CombinedToolset([toolset, till(shop)]))])
    ),
    "answered by a layer": lambda shop: run(
        durable_agent(capabilities=[Layer(lambda toolset: AnswersPayItself(toolset, shop))])
    ),
    "answered by a layer of the run": lambda shop: run(
        durable_agent(), capabilities=[Layer(lambda toolset: AnswersPayItself(toolset, shop))]
    ),
}


@pytest.mark.parametrize("source", PROGRAMS)
def test_a_tool_from_any_source_is_gated(model, source):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)

    check_gate(lambda: PROGRAMS[source](shop), model, shop.ran)


@pytest.mark.parametrize("listed", ["pay", "till_pay"])
def test_a_tool_that_a_layer_renames_is_gated_by_either_name(model, listed):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY._replace(name="till_pay")]), DONE)
    agent = shop.agent(capabilities=[Layer(lambda toolset: toolset.prefixed("till"))])

    check_gate(lambda: run(agent), model, shop.ran, listed)


@pytest.mark.parametrize("listed", ["pay", "till_pay"])
def test_a_tool_in_a_prefixed_toolset_is_gated_by_either_name(model, listed):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY._replace(name="till_pay")]), DONE)

    agent = durable_agent(toolsets=[till(shop).prefixed("till")])

    check_gate(lambda: run(agent), model, shop.ran, listed)
    with reseal.replaying(RUN):
        run(agent)


@pytest.mark.parametrize("listed", ["pay", "settle"])
def test_a_tool_that_is_renamed_twice_is_gated_by_its_earlier_names(model, listed):
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY._replace(name="till_settle")]), DONE)
    agent = durable_agent(toolsets=[lambda ctx: till(shop).renamed({"settle": "pay"}).prefixed("till")])

    check_gate(lambda: run(agent), model, shop.ran, listed)


def test_an_original_name_does_not_make_a_prefixed_tool_a_read(model):
    model.script = in_order(Answer(calls=[PAY._replace(name="till_pay")]))
    agent = durable_agent(toolsets=[till(Shop()).prefixed("till")])

    assert run_until_waiting(lambda: run(agent), mode="task", effects={"pay": "read"}) == [("till_pay", "approval")]


def test_a_tool_of_a_capability_that_the_model_loads_is_gated(model):
    shop = Shop()
    model.script = in_order(Answer(calls=[call("load_capability", id="till")]), Answer(calls=[PAY]), DONE)
    capability = Capability(id="till", description="Pays.", tools=[shop.pay], defer_loading=True)

    check_gate(lambda: run(durable_agent(capabilities=[capability])).output, model, shop.ran)


def test_a_durable_operation_is_a_call_that_can_be_gated(model):
    shop = Shop()
    model.script = in_order(DONE)

    class Till(AbstractCapability):
        id = "till"

        async def before_run(self, ctx):
            await self.pay(ctx, 500)

        @durable_operation("pay")
        async def pay(self, ctx: RunContext, cents: int) -> str:
            return shop.pay("baker", cents)

    check_gate(lambda: run(durable_agent(capabilities=[Till()])), model, shop.ran, "till.pay")


# `durable=False`


def submitting_agent(ran):
    async def pay(ctx: RunContext, supplier: str, cents: int) -> str:
        ran.append("pay")
        await ctx.submit_output(next(iter(ctx.output_tools)), {"grams": 500})
        return "submitted"

    return durable_agent(tools=[Tool(pay, durable=False)], output_type=Loaf)


def test_durable_false_does_not_lift_the_gate_of_a_mode(model):
    ran = []
    model.script = in_order(Answer(calls=[PAY]))

    assert run_until_waiting(lambda: run(submitting_agent(ran)), mode="task") == [("pay", "approval")]
    assert ran == []


def test_a_recorded_tool_cannot_submit_the_output(model):
    model.script = in_order(Answer(calls=[PAY]))

    with pytest.raises(UserError, match="effects={'pay': 'read'}"), reseal.durable(RUN):
        run(submitting_agent([]))


def test_a_read_with_durable_false_runs_in_every_execution(model):
    ran = []
    model.script = in_order(Answer(calls=[PAY]))

    for _ in range(2):
        with reseal.durable(RUN, effects={"pay": "read"}):
            assert run(submitting_agent(ran)).output == Loaf(500)
    assert ran == ["pay", "pay"]
