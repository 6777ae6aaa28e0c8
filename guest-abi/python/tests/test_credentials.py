"""Which settings are credentials. The JavaScript package is tested against the same table."""

import json

import pytest

from reseal.adapter import without_credentials
from support import REPOSITORY

TABLE = json.loads((REPOSITORY / "guest-abi/credentials.json").read_text(encoding="utf-8"))


def at_each_depth(members):
    return {**members, "extra_body": {**members, "servers": [members]}}


@pytest.mark.parametrize("name", TABLE["credentials"])
def test_a_credential_is_left_out_at_any_depth(name):
    assert without_credentials(at_each_depth({name: "hunter2", "seed": 7})) == at_each_depth({"seed": 7})


@pytest.mark.parametrize("name", TABLE["settings"])
def test_a_setting_is_kept(name):
    assert without_credentials(at_each_depth({name: 7})) == at_each_depth({name: 7})


@pytest.mark.parametrize("name", TABLE["credentials"])
def test_a_property_of_a_schema_is_kept(name):
    schema = {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}
    assert without_credentials({"format": schema}) == {"format": schema}


@pytest.mark.parametrize("case", TABLE["cases"], ids=lambda case: case["name"])
def test_a_case(case):
    assert without_credentials(case["given"]) == case.get("recorded", case["given"])
