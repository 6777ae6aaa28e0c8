"""Reseal and the SDK get the same bytes from a mock, and must make the same of them."""

import json

import pytest

from providers.common import CACHE_READ, OUTPUT_TOKENS, Reading, Reply

CALLS = [("stock", {"item": 'poires "d\'été" 🍐\n'}), ("stock", {"item": "apples"})]
REPLIES = {
    "text": Reply('Il y a 42 poires 🍐.\n\ndata: "quoted" \\ </think> '),
    "thinking": Reply("There are 42.", thinking="Let me count: 40 + 2."),
    "one-call": Reply(calls=CALLS[:1]),
    "everything": Reply("Let me look.", CALLS, thinking="There is a tool for this."),
}


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_the_sealed_reply_is_the_sdks_final_response(provider, make_agent, reply, stream):
    agent = make_agent(provider, model=f"stream = {json.dumps(stream)}")
    agent.server.replies.append(reply)
    by_sdk = provider.ask(agent.server.base_url, stream)
    assert (by_sdk.text, by_sdk.calls) == (reply.text, reply.calls)
    assert by_sdk.usage.items() >= {"input": 100, "output": OUTPUT_TOKENS, "cache_read": CACHE_READ}.items()

    agent.run(*([reply, Reply("Done.")] if reply.calls else [reply]))
    sealed = next(entry for entry in agent.reseal("log", "shop") if entry["kind"] == "reply")
    calls = [(call["name"], json.loads(call["arguments"])) for call in sealed.get("calls", [])]
    assert Reading(sealed.get("text") or "", calls, sealed["usage"]) == by_sdk
