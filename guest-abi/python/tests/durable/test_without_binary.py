"""What a user sees who has installed the package from its folder, and has no CLI."""

import pytest

import reseal
from support import finished, refused

from .shop import RUN, pay, payments


@pytest.fixture(autouse=True)
def no_binary(monkeypatch, folder):
    monkeypatch.delenv("RESEAL_BIN", raising=False)
    monkeypatch.setenv("PATH", str(folder))


@pytest.mark.parametrize("block", [reseal.durable, reseal.replaying])
def test_a_block_says_how_to_get_the_binary(block):
    with refused("no_binary", "Install the wheel.*cargo install.*RESEAL_BIN"), block(RUN):
        pay(1)
    assert payments() == []


def test_the_client_says_how_to_get_the_binary():
    with refused("no_binary", "Install the wheel"):
        reseal.Client().runs()


def test_a_wrong_path_is_named(monkeypatch):
    monkeypatch.setenv("RESEAL_BIN", "missing/reseal")
    with refused("no_binary", "RESEAL_BIN is 'missing/reseal', which does not exist"), reseal.durable(RUN):
        pay(1)


def test_the_rest_of_the_package_needs_none():
    assert pay(1) == "paid 1"
    assert reseal.verify(finished().bundle().to_bytes()).ok
