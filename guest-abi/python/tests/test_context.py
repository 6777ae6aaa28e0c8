"""What the model is shown, in OpenAI's form."""

import json

import reseal
from support import CLERK, answer, awaiting_approval, call, calling, finished, summarised


def test_a_conversation() -> None:
    context = finished().context()
    assert [tool["function"]["name"] for tool in context["tools"]] == ["pay", "look", "memory_patch"]
    assert context["messages"] == [
        {"role": "system", "content": CLERK["prompt"]},
        {"role": "user", "content": "Pay the baker."},
        calling(call("pay", '{"cents": 500}')),
        {"role": "tool", "tool_call_id": "a", "name": "pay", "content": "receipt 17"},
        answer("Paid."),
    ]


def test_reading_at_every_step_gives_what_reading_once_does() -> None:
    run, lengths = awaiting_approval(), []
    for move in (
        lambda: run.approve("2.0"),
        lambda: run.result("2.0", "receipt 17"),
        lambda: run.reply(answer("Paid.")),
        lambda: run.amend({"prompt": "Be brief."}),
        lambda: run.input("Thanks."),
    ):
        move()
        assert run.context() == reseal.Run.restore(run.root, run.blocks, run_id=run.id).context()
        lengths.append(len(run.context()["messages"]))
    assert lengths == [2, 4, 5, 5, 6]
    assert run.context()["messages"][0]["content"] == "Be brief."


def test_a_summary_replaces_the_window_and_not_the_transcript() -> None:
    run = summarised()
    shown, whole = json.dumps(run.context()), json.dumps(run.transcript())
    assert "The baker has been paid." in shown and "receipt 17" not in shown and "receipt 17" in whole


def test_a_request_for_a_summary_is_not_shown_again() -> None:
    run = finished({**CLERK, "context_tokens": 100_000})
    run.input("Again.")
    before = run.context()
    assert run.overflow().wants_summary and run.context() != before
    run.cancel()
    assert run.context() == reseal.Run.restore(run.root, run.blocks, run_id=run.id).context()


def test_a_search_adds_to_the_tools_shown() -> None:
    tools = [*CLERK["tools"], {"name": "tool_search", "place": "builtin"}]
    seeker: reseal.Persona = {"name": "seeker", "tools": ["tool_search"], "memory": False}
    run = reseal.Run.start({"tools": tools, "personas": [seeker], "persona": "seeker"})
    run.input("Pay the baker.")
    assert [tool["function"]["name"] for tool in run.context()["tools"]] == ["tool_search"]
    run.reply(calling(call("tool_search", '{"query": "supplier"}')))
    assert [tool["function"]["name"] for tool in run.context()["tools"]] == ["pay", "tool_search"]


def test_missing_and_repeated_ids_are_replaced() -> None:
    run = reseal.Run.start(CLERK)
    run.input("Look.")
    calls = [call("look", f'{{"order": {order}}}', call_id) for order, call_id in enumerate(["a", "a", ""])]
    for ready in run.reply({"tool_calls": calls}).calls:
        run.result(ready.id, "found")
    reply, *results = run.context()["messages"][2:]
    assert reply["role"] == "assistant"
    assert [it["id"] for it in reply["tool_calls"]] == ["a", "call_2_1", "call_2_2"]
    assert [it["tool_call_id"] for it in results] == ["a", "call_2_1", "call_2_2"]


def test_a_result_that_is_not_text_is_still_shown() -> None:
    run = awaiting_approval()
    run.approve("2.0")
    run.result("2.0", b"ok \xff")
    assert run.context()["messages"][-1]["content"] == "ok \ufffd"


def test_an_observed_conversation_gets_a_result_for_every_call() -> None:
    run = reseal.Run.start({"observed": '{"messages":[]}'})
    for message in [
        {"role": "tool", "tool_call_id": "z", "content": [{"type": "text", "text": "stray"}]},
        calling(call("look", call_id="a"), call("look", call_id="b")),
        {"role": "tool", "tool_call_id": "b", "content": "found"},
    ]:
        run.feed({"observed": {"role": message["role"], "message": run.put(json.dumps(message))}})
    assert run.amend(CLERK).state == "model"
    _, stray, _, unanswered, answered = run.context()["messages"]
    assert stray["role"] == "user" and stray["content"].endswith("stray")
    assert (unanswered["tool_call_id"], unanswered["content"]) == ("a", "No result was recorded for this call.")
    assert answered == {"role": "tool", "tool_call_id": "b", "content": "found"}
