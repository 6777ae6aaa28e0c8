"""Output schemas and cache prices, beyond what the expectations of vectors/ can name."""

import json
from types import SimpleNamespace

import pytest

import reseal
from reseal._cbor import read_fields
from reseal._durable.exchange import Exchange, Reply, Request, Usage
from support import CLERK, REPOSITORY, answer, spawning

SCHEMA = {"type": "object", "required": ["total"]}
PRICE = {"input": 2_000_000, "output": 10_000_000}


def rules_of(run: reseal.Run) -> int:
    return read_fields(reseal.Session(run.blocks), run.status().definition)["rules"]


def test_a_schema_is_a_dict_or_its_text() -> None:
    assert reseal.define({"output_schema": SCHEMA}).cid == reseal.define({"output_schema": json.dumps(SCHEMA)}).cid
    assert (
        reseal.define({"output_schema": None}).cid == reseal.define({}).cid != reseal.define({"output_schema": {}}).cid
    )


def test_a_child_is_not_held_to_the_schema() -> None:
    run = spawning({**CLERK, "output_schema": SCHEMA})
    child = run.start_child("2.2")
    assert child.reply(answer("Nothing is owed.")).state == "finished"
    assert (rules_of(run), rules_of(child)) == (2, 1)
    run.end_child("2.2", child)
    assert run.reply(answer("Nothing is owed.")).state == "model"
    assert run.reply(answer('{"total": 0}')).state == "finished"


@pytest.mark.parametrize(("cache_prices", "rules"), [({}, 1), ({"cache_read": 0}, 2), ({"cache_write": 1}, 2)])
def test_a_cache_price_needs_rules_2(cache_prices: dict[str, int], rules: int) -> None:
    assert rules_of(reseal.Run.start({"price": {**PRICE, **cache_prices}})) == rules


@pytest.mark.parametrize("details_class", [dict, SimpleNamespace])
def test_cached_tokens_are_sealed_and_priced(details_class: type) -> None:
    run = reseal.Run.start({"price": {**PRICE, "cache_read": 200_000, "cache_write": 2_500_000}})
    run.input("Hello.")
    details = details_class(cached_tokens=800, cache_write_tokens=100)
    run.reply(answer("Hi."), usage={"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": details})
    head = run.bundle().chain[run.root]
    assert head["event"]["reply"]["usage"] == {"input": 1000, "output": 10, "cache_read": 800, "cache_write": 100}
    assert head["spent"]["cost"] == 710


@pytest.mark.parametrize("start", ["no price", "no cache price"])
def test_cache_counts_change_no_root_without_a_cache_price(start: str) -> None:
    roots = json.loads((REPOSITORY / "vectors/roots/cache_prices.json").read_bytes())
    assert roots[f"{start}, and a reply with cache counts"] == roots[f"{start}, and a reply without them"]


@pytest.mark.parametrize("cached", [{}, {"cache_read": 8}, {"cache_write": 1}, {"cache_read": 8, "cache_write": 1}])
def test_a_durable_reply_has_only_the_cache_counts_above_zero(cached: dict[str, int]) -> None:
    line = Exchange(None, Request([], {}), None)._reply_line(Reply(None, usage=Usage(10, 2, **cached)))
    assert line["usage"] == {"input": 10, "output": 2, **cached}
