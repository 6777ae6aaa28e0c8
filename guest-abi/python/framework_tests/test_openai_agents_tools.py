"""Tools of the OpenAI Agents SDK: gates, failures, outputs, MCP and the other local kinds."""

import asyncio
import dataclasses
import json
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import mock_model
import pytest
from agents import (
    Agent,
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    LocalShellTool,
    Runner,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
    Tool,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    UserError,
    WebSearchTool,
    function_tool,
    tool_namespace,
)
from agents.computer import Computer
from agents.mcp import MCPServerStdio
from anyio.from_thread import start_blocking_portal
from mcp.server.fastmcp import FastMCP
from mcp.shared.memory import create_client_server_memory_streams
from mock_model import Answer, Call, MockModel, call, in_order
from pydantic import BaseModel
from test_openai_agents_support import (
    DONE,
    PAY,
    PROMPT,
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


@both_runners
def test_an_approved_call_runs_once(model: MockModel, cli: Cli, runner: Callable[..., Result]) -> None:
    shop = Shop()
    agent = shop.agent()
    for _ in range(2):
        assert run_until_waiting(lambda: runner(agent), ask=["pay"]) == [("pay", "approval")]

    cli("approve", RUN)
    assert shop.ran == ["stock"]

    check_durable(lambda: runner(agent), model, shop.ran, ask=["pay"])
    assert shop.ran == ["stock", "pay baker 500"]
    assert len(model.questions) == 3


@both_runners
def test_the_runner_raises_waiting_as_itself(runner: Callable[..., Result]) -> None:
    caught: list[Exception] = []

    def program() -> None:
        try:
            runner(Shop().agent())
        except Exception as error:
            caught.append(error)

    run_until_waiting(program, ask=["pay"])

    assert [type(error) for error in caught] == [reseal.Waiting]


class Payment(BaseModel):
    cents: int


@pytest.mark.parametrize("output_type", [None, Payment])
def test_a_denial_goes_to_the_model(model: MockModel, output_type: type[Payment] | None) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)

    @function_tool(output_type=output_type)
    def pay(supplier: str, cents: int) -> Payment:
        shop.ran.append("pay")
        return Payment(cents=cents)

    agent = shop.agent(tools=[pay])
    run_until_waiting(lambda: run(agent), ask=["pay"])
    reseal.Client().deny(RUN, reason="Too dear.")

    check_durable(lambda: run(agent), model, shop.ran, ask=["pay"])
    assert "Too dear." in model.questions[-1].results[0]
    assert shop.ran == []


async def never(*_: object) -> bool:
    return False


@pytest.mark.parametrize("needs_approval", [False, never])
def test_edited_arguments_reach_the_tool(model: MockModel, needs_approval: Any) -> None:
    shop = Shop()
    shop.pay.needs_approval = needs_approval
    run_until_waiting(lambda: run(shop.agent()), ask=["pay"])
    reseal.Client().approve(RUN, arguments={"supplier": "baker", "cents": 450})

    check_durable(lambda: run(shop.agent()), model, shop.ran, ask=["pay"])
    assert shop.ran == ["stock", "pay baker 450"]


def test_the_sdks_own_approval_still_works(model: MockModel) -> None:
    shop = Shop()
    shop.pay.needs_approval = True

    def program() -> Result:
        agent = shop.agent()
        paused = run(agent)
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        return run(agent, state)

    check_durable(program, model, shop.ran)
    assert shop.ran == ["stock", "pay baker 500"]


@both_runners
def test_a_gate_lets_a_parallel_write_finish(model: MockModel, runner: Callable[..., Result]) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[call("ship"), PAY]), DONE)

    @function_tool
    async def ship() -> str:
        session = reseal.adapter.current()
        assert session is not None
        while session.stopped is None:
            await asyncio.sleep(0.01)
        # This gives the SDK time to cancel the call, as it would if `Waiting` had reached it.
        await asyncio.sleep(0.2)
        shop.ran.append("ship")
        return "shipped"

    agent = shop.agent(tools=[ship, shop.pay])
    assert run_until_waiting(lambda: runner(agent), ask=["pay"]) == [("pay", "approval")]
    reseal.Client().approve(RUN)

    check_durable(lambda: runner(agent), model, shop.ran, ask=["pay"])
    assert shop.ran == ["ship", "pay baker 500"]


def test_two_equal_gated_calls_are_decided_apart(model: MockModel) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY, PAY]), DONE)
    client = reseal.Client()

    assert run_until_waiting(lambda: run(shop.agent()), ask=["pay"]) == [("pay", "approval")] * 2
    first, second = [open_call["id"] for open_call in client.status(RUN)["calls"]]
    client.approve(RUN, second)
    assert run_until_waiting(lambda: run(shop.agent()), ask=["pay"]) == [("pay", "approval")]
    client.deny(RUN, first)

    check_durable(lambda: run(shop.agent()), model, shop.ran, ask=["pay"])
    assert shop.ran == ["pay baker 500"]
    assert model.questions[-1].results.count("paid 500") == 1


def failing_pay(ran: list[str], **options: Any) -> Tool:
    @function_tool(**options)
    def pay(supplier: str, cents: int) -> str:
        ran.append("pay")
        raise ValueError("the till is empty")

    tool: Tool = pay
    return tool


@pytest.mark.parametrize(
    "options", [{}, {"failure_error_function": lambda _, error: f"Sorry, {error}."}], ids=["default", "custom"]
)
def test_a_tool_that_raises_gives_the_model_the_sdks_message(model: MockModel, options: dict[str, Any]) -> None:
    model.script = lambda question: DONE if question.results else Answer(calls=[PAY])
    run(Shop().agent(tools=[failing_pay([], **options)]))
    plain_results = model.questions[-1].results
    ran: list[str] = []

    check_durable(lambda: run(Shop().agent(tools=[failing_pay(ran, **options)])), model, ran)

    assert model.questions[-1].results == plain_results
    assert ran == ["pay"]


def test_an_exception_that_ends_the_run_is_raised_again(model: MockModel) -> None:
    model.script = in_order(Answer(calls=[PAY]))
    ran: list[str] = []

    def program() -> str:
        with pytest.raises(UserError, match="the till is empty") as raised:
            run(Shop().agent(tools=[failing_pay(ran, failure_error_function=None)]))
        return repr(raised.value.__cause__)

    assert check_durable(program, model, ran, view=str) == "ValueError('the till is empty')"
    assert ran == ["pay"]


@pytest.mark.parametrize("arguments", ['{"cents": ', "", "[]", '{"supplier": "baker", "cents": NaN}'])
def test_malformed_arguments_go_back_to_the_model(model: MockModel, arguments: str) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[Call("pay", arguments)]), DONE)

    assert check_durable(lambda: run(shop.agent()), model, shop.ran).final_output == "Done."
    assert shop.ran == []


def hanging_agent(shop: Shop) -> Any:
    @function_tool(timeout=0.05)
    async def pay(supplier: str, cents: int) -> None:
        shop.ran.append("pay")
        await asyncio.Event().wait()

    return shop.agent(tools=[pay])


def test_a_write_that_times_out_is_unknown(model: MockModel) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)

    assert run_until_waiting(lambda: run(hanging_agent(shop))) == [("pay", "unknown")]
    reseal.Client().resolve(RUN, result="1.50")

    check_durable(lambda: run(hanging_agent(shop)), model, shop.ran)
    assert model.questions[-1].results == ["1.50"]
    assert shop.ran == ["pay"]


def test_a_read_that_times_out_tells_the_model(model: MockModel) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)

    check_durable(lambda: run(hanging_agent(shop)), model, shop.ran, effects={"pay": "read"})

    assert "timed out" in model.questions[-1].results[0]


@dataclasses.dataclass
class Delivery:
    day: date
    price: Decimal


@pytest.mark.parametrize(
    "output",
    [
        None,
        {"z": (1, 2.0), "a": b"\xff"},
        Delivery(date(2026, 1, 2), Decimal("1.50")),
        Payment(cents=5),
        ToolOutputImage(image_url="data:image/png;base64,AAAA"),
        [ToolOutputText(text="The bill:"), ToolOutputFileContent(file_data="AAAA", filename="bill.pdf")],
        {"type": "image", "file_id": "file-1"},
    ],
    ids=["none", "dict", "dataclass", "model", "image", "list", "image-dict"],
)
def test_an_output_that_is_not_text_comes_back_equal(model: MockModel, output: object) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[call("fetch")]), DONE)

    @function_tool
    def fetch() -> Any:
        shop.ran.append("fetch")
        return output

    result = check_durable(lambda: run(shop.agent(tools=[fetch])), model, shop.ran)

    assert [item.output for item in result.new_items if item.type == "tool_call_output_item"] == [output]


def test_a_set_is_shown_to_the_model_in_its_first_order(model: MockModel) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[call("shelves")]), DONE)

    @function_tool
    def shelves() -> set[int]:
        # These collide in a small set, so their order is that in which they were added.
        return set([8, 0])

    check_durable(lambda: run(shop.agent(tools=[shelves])), model, shop.ran, view=lambda done: done.to_input_list())

    assert model.questions[-1].results == ["{8, 0}"]


def test_an_unstorable_output_names_its_tool_and_is_not_repeated(model: MockModel) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)

    @function_tool
    def pay(supplier: str, cents: int) -> Any:
        shop.ran.append("pay")
        return threading.Lock()

    agent = shop.agent(tools=[pay])
    with pytest.raises(reseal.Unstorable, match="the result of 'pay' cannot be stored"), reseal.durable(RUN):
        run(agent)
    assert run_until_waiting(lambda: run(agent)) == [("pay", "unknown")]
    reseal.Client().resolve(RUN, result="paid")

    check_durable(lambda: run(agent), model, shop.ran)
    assert shop.ran == ["pay"]


def test_a_tool_that_is_also_a_step_is_approved_once(model: MockModel) -> None:
    shop = Shop()
    model.script = in_order(Answer(calls=[PAY]), DONE)

    @function_tool
    @reseal.step
    def pay(supplier: str, cents: int) -> None:
        shop.ran.append("pay")

    run_until_waiting(lambda: run(shop.agent(tools=[pay])), ask=["pay"])
    reseal.Client().approve(RUN)

    check_durable(lambda: run(shop.agent(tools=[pay])), model, shop.ran, ask=["pay"])
    assert shop.ran == ["pay"]


def test_mcp_tools_are_recorded_and_gated(model: MockModel, cli: Cli, folder: Path) -> None:
    payments = folder / "payments.txt"
    script = Path(__file__).with_name("mcp_shop.py")
    refused = call("pay", supplier="baker", cents=-1)
    model.script = in_order(Answer(calls=[call("stock"), refused]), Answer(calls=[PAY]), DONE)
    server = MCPServerStdio(
        {"command": sys.executable, "args": [str(script), str(payments)]}, client_session_timeout_seconds=120
    )

    with connected(server) as program:
        for _ in range(2):
            assert run_until_waiting(program, ask=["pay"]) == [("pay", "approval")]
            assert not payments.exists()
            cli("approve", RUN)
        check_durable(program, model, [], ask=["pay"])

    assert payments.read_text() == "baker 500\n"
    assert model.questions[-1].results[0] == "12 loaves"
    assert model.questions[-1].results[2] == "paid baker 500"


@contextmanager
def connected(server: Any, **options: Any) -> Iterator[Callable[[], Result]]:
    """Gives a program that runs an agent with the server's tools. All its executions share one connection."""
    agent = Shop().agent(tools=[], mcp_servers=[server], **options)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(server):
        yield lambda: portal.call(Runner.run, agent, PROMPT)


class LocalServer(MCPServerStdio):
    """Serves one function as a tool, through the SDK's client but with no process to start."""

    def __init__(self, tool: Callable[..., Any], **options: Any) -> None:
        super().__init__({"command": "unused"}, name="shop", **options)
        self._server = FastMCP("shop", log_level="CRITICAL")
        self._server.add_tool(tool)

    @asynccontextmanager
    async def create_streams(self) -> AsyncIterator[Any]:
        server = self._server._mcp_server
        async with create_client_server_memory_streams() as (client_end, server_end):
            self.replies = server_end[1]
            serving = asyncio.create_task(server.run(*server_end, server.create_initialization_options()))
            try:
                yield client_end
            finally:
                serving.cancel()
                await asyncio.gather(serving, return_exceptions=True)


def paying_server(ran: list[str], fault: str | None = None, **options: Any) -> LocalServer:
    async def pay(supplier: str, cents: int) -> str:
        ran.append("pay")
        if fault == "disconnects":
            await server.replies.aclose()
        if fault is not None:
            await asyncio.Event().wait()
        return "paid"

    server = LocalServer(pay, client_session_timeout_seconds=1 if fault == "hangs" else 120, **options)
    return server


@pytest.mark.parametrize("fault", ["hangs", "disconnects"])
def test_an_mcp_write_with_no_answer_is_unknown(model: MockModel, fault: str) -> None:
    ran: list[str] = []
    model.script = in_order(Answer(calls=[PAY]), DONE)

    with connected(paying_server(ran, fault)) as program:
        assert run_until_waiting(program) == [("pay", "unknown")]
    reseal.Client().resolve(RUN, result="receipt 9")

    with connected(paying_server(ran)) as program:
        check_durable(program, model, ran)
    assert model.questions[-1].results == ["receipt 9"]
    assert ran == ["pay"]


def test_an_mcp_read_with_no_answer_tells_the_model(model: MockModel) -> None:
    model.script = in_order(Answer(calls=[PAY]), DONE)

    with connected(paying_server([], "disconnects", cache_tools_list=True)) as program:
        assert check_durable(program, model, [], effects={"pay": "read"}).final_output == "Done."


@pytest.mark.parametrize("arguments", ["{}", '{"cents": '])
def test_an_mcp_write_that_was_never_sent_goes_back_to_the_model(model: MockModel, arguments: str) -> None:
    model.script = in_order(Answer(calls=[Call("pay", arguments)]), DONE)

    with connected(paying_server([])) as program:
        assert check_durable(program, model, []).final_output == "Done."


def test_an_mcp_server_with_retries_gets_no_write(model: MockModel) -> None:
    ran: list[str] = []
    model.script = in_order(Answer(calls=[PAY]), DONE)

    with connected(paying_server(ran, max_retry_attempts=2)) as program:
        with pytest.raises(reseal.Stopped, match="could repeat this write"), reseal.durable(RUN):
            program()
        assert ran == []
        check_durable(program, model, ran, effects={"pay": "idempotent"})
    assert ran == ["pay"]


def test_an_mcp_tool_with_a_prefix_is_gated_by_its_own_name(model: MockModel) -> None:
    ran: list[str] = []
    model.script = lambda asked: DONE if asked.results else Answer(calls=[Call(asked.tools[0], PAY.arguments)])

    with connected(paying_server(ran), mcp_config={"include_server_in_tool_names": True}) as program:
        assert run_until_waiting(program, ask=["pay"]) == [("pay", "approval")]
        reseal.Client().approve(RUN)
        check_durable(program, model, ran, ask=["pay"])

    assert model.questions[0].tools != ["pay"]
    assert ran == ["pay"]


def test_an_mcp_tools_custom_data_comes_back(model: MockModel) -> None:
    model.script = in_order(Answer(calls=[PAY]), DONE)

    def custom_data(result: Result) -> list[Any]:
        return [item.custom_data for item in result.new_items if item.type == "tool_call_output_item"]

    with connected(paying_server([], custom_data_extractor=lambda _: {"receipt": 9})) as program:
        assert custom_data(check_durable(program, model, [], view=custom_data)) == [{"receipt": 9}]


@pytest.fixture
def other_calls(monkeypatch: pytest.MonkeyPatch) -> None:
    """Makes the mock send each call's arguments as the whole item, so that it can ask for any kind of tool."""
    make_items = mock_model._ResponsesReply._make_items

    def make_other_items(reply: Any) -> Iterator[dict[str, Any]]:
        for item in make_items(reply):
            if item["type"] == "function_call":
                item = {key: item[key] for key in ("id", "call_id", "status")} | json.loads(item["arguments"])
            yield item

    monkeypatch.setattr(mock_model._ResponsesReply, "_make_items", make_other_items)


def local_tools(ran: list[str]) -> list[Tool]:
    """These only note what they were asked to do."""

    def shell(request: Any) -> ShellResult:
        ran.extend(request.data.action.commands)
        return ShellResult([ShellCommandOutput(stdout="ok")])

    def local_shell(request: Any) -> str:
        ran.extend(request.data.action.command)
        return "ok"

    async def custom(_context: object, text: str) -> str:
        ran.append(text)
        return "ok"

    class Editor:
        def create_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
            ran.append(operation.path)
            return ApplyPatchResult(status="completed", output="ok")

        update_file = delete_file = create_file

    return [
        ShellTool(shell),
        LocalShellTool(local_shell),
        CustomTool("sql", "Query.", custom),
        ApplyPatchTool(Editor()),
    ]


# For each tool: the item that asks it to do "first", and the arguments that a person gives in its place.
LOCAL_CALLS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "shell": ({"type": "shell_call", "action": {"commands": ["first"]}}, {"commands": ["edited"]}),
    "local_shell": (
        {"type": "local_shell_call", "action": {"type": "exec", "command": ["first"], "env": {}}},
        {"type": "exec", "command": ["edited"], "env": {}},
    ),
    "sql": ({"type": "custom_tool_call", "name": "sql", "input": "first"}, {"input": "edited"}),
    "apply_patch": (
        {"type": "apply_patch_call", "operation": {"type": "create_file", "path": "first", "diff": "+a"}},
        {"type": "delete_file", "path": "edited"},
    ),
}


@pytest.mark.usefixtures("other_calls")
@pytest.mark.parametrize("name", LOCAL_CALLS)
@pytest.mark.parametrize(("decision", "expected"), [("approve", ["first"]), ("edit", ["edited"]), ("deny", [])])
def test_other_local_tools_are_recorded_and_gated(
    model: MockModel, name: str, decision: str, expected: list[str]
) -> None:
    shop = Shop()
    item, edited = LOCAL_CALLS[name]
    model.script = in_order(Answer(calls=[Call(name, json.dumps(item))]), DONE)
    agent = shop.agent(tools=local_tools(shop.ran))

    assert run_until_waiting(lambda: run(agent), ask=[name]) == [(name, "approval")]
    if decision == "deny":
        reseal.Client().deny(RUN, reason="Not today.")
    else:
        reseal.Client().approve(RUN, arguments=edited if decision == "edit" else None)

    check_durable(lambda: run(agent), model, shop.ran, ask=[name])
    assert shop.ran == expected
    assert ("Not today." in str(model.questions[-1].messages)) == (decision == "deny")


@pytest.mark.usefixtures("other_calls")
@pytest.mark.parametrize("listed", ["pay", "till.pay"])
def test_a_tool_in_a_namespace_is_gated_by_either_name(model: MockModel, listed: str) -> None:
    shop = Shop()
    item = {"type": "function_call", "namespace": "till", "name": "pay", "arguments": PAY.arguments}
    model.script = in_order(Answer(calls=[Call("pay", json.dumps(item))]), DONE)
    agent = shop.agent(tools=tool_namespace(name="till", description="The till.", tools=[shop.pay]))

    assert run_until_waiting(lambda: run(agent), ask=[listed]) == [(listed, "approval")]
    reseal.Client().approve(RUN)

    check_durable(lambda: run(agent), model, shop.ran, ask=[listed])
    assert shop.ran == ["pay baker 500"]


@pytest.mark.parametrize("name", ["transfer_to_till", "web_search"])
def test_a_gate_that_cannot_hold_is_refused_before_any_request(model: MockModel, name: str) -> None:
    agent = Shop().agent(tools=[WebSearchTool()], handoffs=[Agent(name="till")])

    with pytest.raises(reseal.Stopped, match=f"'{name}' .* cannot wait for approval"), reseal.durable(RUN, ask=[name]):
        run(agent)

    assert model.questions == []


def test_a_computer_tool_is_refused_before_any_request(model: MockModel) -> None:
    idle_computer = type("IdleComputer", (Computer,), dict.fromkeys(Computer.__abstractmethods__))()

    with pytest.raises(reseal.Stopped, match="ComputerTool .* cannot be recorded"), reseal.durable(RUN):
        run(Shop().agent(tools=[ComputerTool(idle_computer)]))

    assert model.questions == []
