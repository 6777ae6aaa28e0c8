import os

import pytest

from .shop import Model

if os.environ.get("RESEAL_BIN"):
    os.environ["RESEAL_BIN"] = os.path.abspath(os.environ["RESEAL_BIN"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working folder, whose `.reseal/` is the store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RESEAL_STORE", raising=False)
    monkeypatch.delenv("RESEAL_MODE", raising=False)
    return tmp_path


@pytest.fixture
def model():
    return Model()
