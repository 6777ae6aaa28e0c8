"""Values and exceptions are stored as data."""

import enum
import json
import sys
import threading
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path, PureWindowsPath
from subprocess import CalledProcessError
from typing import NamedTuple
from uuid import UUID

import pytest

import reseal
from reseal.adapter import Codec, decode, encode
from support import needs_cli

from .shop import RUN, cli, note, notes, output_of, pay, payments


class Size(enum.Enum):
    LARGE = "large"


class Line(NamedTuple):
    item: str
    size: Size


@dataclass(frozen=True)
class Receipt:
    total: Decimal
    lines: list[Line] = field(default_factory=list)


class Declined(Exception):
    def __init__(self, code, *, connection=None):
        super().__init__(f"declined with code {code}")
        self.code = code
        self.connection = connection


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def circular():
    value = []
    value.append(value)
    return value


VALUES = [
    *(None, True, 0, 1.0, -0.0, 1e300, 0.1 + 0.2, 2**53, -(10**100), float("inf"), float("nan"), 1j),
    *("", "é\U0001f35e\n\0\u2028", "\ud83d", "\ud83c\udf5e", '{"a": 1}', b"\xff", bytearray(b"a")),
    *([], (1, (2,)), {3}, frozenset({(1, 2)}), {"b": 1, "a": 2}, {1: "a", (2,): "b"}, nested(200)),
    *({"$type": "decimal", "value": "1"}, OrderedDict(a=1), Counter("aab")),
    *(Decimal("1.50"), UUID(int=7), Path("a/b"), PureWindowsPath("C:/a"), date(2026, 3, 1), timedelta(-1, 2, 3)),
    *(time(1, 2, fold=1), datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 3, 1, tzinfo=timezone(timedelta(0), "WET"))),
    *(Size.LARGE, Receipt(Decimal(5), [Line("loaf", Size.LARGE)])),
]


@needs_cli
def test_every_kind_of_value_comes_back_as_it_was():
    @reseal.step
    def echo(value):
        note("echoes.txt", "echoed")
        return value

    for block in (reseal.durable, reseal.durable, reseal.replaying):
        with block(RUN):
            assert [repr(echo(value)) for value in VALUES] == [repr(value) for value in VALUES]
    assert len(notes("echoes.txt")) == len(VALUES)
    assert cli("verify", RUN)["ok"]


def test_the_stored_form_is_readable_json():
    assert encode({"cents": [500]}) == {"cents": [500]}
    assert encode(Receipt(Decimal("1.50"))) == {
        "$type": "record",
        "class": f"{__name__}:Receipt",
        "fields": {"total": {"$type": "decimal", "value": "1.50"}, "lines": []},
    }


@needs_cli
def test_text_is_stored_so_that_people_can_read_and_erase_it():
    with pytest.raises(reseal.Waiting) as waiting, reseal.durable(RUN, ask="note"):
        reseal.step(note)("names.txt", "José")
    assert "José" in waiting.value.status["calls"][0]["arguments"]
    assert cli("erase", RUN, "--matching", "José")["runs"] == [RUN]


def test_equal_sets_have_one_stored_form():
    assert list({0, 8}) != list({8, 0})
    assert encode({0, 8}) == encode({8, 0})


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ({"$type": "record", "class": "colorsys:Colour", "fields": {}}, "is not loaded"),
        ({"$type": "record", "class": "threading:Thread", "fields": {}}, "not the kind of class"),
        ({"$type": "enum", "class": "builtins:str", "value": "a"}, "not the kind of class"),
        ({"$type": "record", "class": f"{__name__}:Receipt", "fields": {}}, "has changed.*'total'"),
        ({"$type": "pickle", "value": ""}, "'pickle' is unknown"),
        ({"$type": "decimal", "value": "much"}, "malformed"),
    ],
)
def test_stored_data_can_only_name_loaded_classes_of_data(data, problem, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with pytest.raises(reseal.Unstorable, match=problem):
        decode(data)
    assert "colorsys" not in sys.modules


def test_a_field_that_a_class_has_gained_takes_its_default():
    assert decode({"$type": "record", "class": f"{__name__}:Receipt", "fields": {"total": 1}}) == Receipt(1, [])


class Picklable:
    def __reduce__(self):
        return Picklable, ()


@needs_cli
@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (Picklable(), "Picklable is not data"),
        ({"held": [threading.Lock()]}, "lock is not data"),
        (defaultdict(list), "defaultdict is not data"),
        (circular(), "contains itself"),
        (nested(5000), "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_result_that_is_not_data_names_its_step_and_is_not_repeated(value, problem):
    @reseal.step
    def charge():
        note("payments.txt", 1)
        return value

    with pytest.raises(reseal.Unstorable, match=f"'charge'.*{problem}.*reseal resolve") as raised, reseal.durable(RUN):
        charge()
    assert raised.value.tool == "charge"
    with pytest.raises(reseal.Waiting), reseal.durable(RUN):
        charge()
    cli("resolve", RUN, "--result", '{"id": 7}')
    with reseal.durable(RUN):
        assert charge() == {"id": 7}
    assert payments() == [1]


@needs_cli
def test_an_argument_that_is_not_data_stops_the_step_before_it_runs():
    with pytest.raises(reseal.Unstorable, match="arguments of 'pay'"), reseal.durable(RUN):
        pay(Picklable())
    assert (payments(), cli("status", RUN)["calls"]) == ([], [])


@needs_cli
def test_a_test_can_replay_the_classes_that_a_script_recorded(monkeypatch, folder):
    assert output_of("""
        from dataclasses import dataclass

        @dataclass
        class Loaf:
            grams: int

        @reseal.step
        def bake():
            note("payments.txt", 1)
            return Loaf(800)

        def main():
            with reseal.durable(RUN):
                return bake()

        if __name__ == "__main__":
            print(main())
    """) == ["Loaf(grams=800)"]
    monkeypatch.syspath_prepend(folder)
    import program

    with reseal.replaying(RUN):
        assert program.main() == program.Loaf(800)
    assert payments() == [1]


def through_the_store(error):
    return Codec().decode_failure(json.loads(json.dumps(Codec().encode_failure(error))))


@pytest.mark.parametrize(
    "error",
    [
        KeyError("loaf"),
        FileNotFoundError(2, "No such file", "prices.txt"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"),
        CalledProcessError(1, ["false"]),
        json.JSONDecodeError("Expecting value", "{", 1),
        ExceptionGroup("both", [ValueError("a"), Declined(5)]),
        Declined(51, connection=threading.Lock()),
        ValueError(Picklable()),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_comes_back_with_its_class_and_text(error):
    rebuilt = through_the_store(error)
    assert (type(rebuilt), str(rebuilt)) == (type(error), str(error))


def test_an_exception_keeps_the_attributes_that_are_data():
    assert vars(through_the_store(Declined(51, connection=threading.Lock()))) == {"code": 51}


def test_an_exception_whose_class_is_gone_is_caught_by_its_base():
    data = Codec().encode_failure(KeyError("loaf")) | {"error": "bakery:SoldOut"}
    rebuilt = Codec().decode_failure(data)
    assert isinstance(rebuilt, LookupError)
    assert (type(rebuilt).__name__, str(rebuilt)) == ("SoldOut", "'loaf'")
