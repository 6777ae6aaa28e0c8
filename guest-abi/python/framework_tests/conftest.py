"""Fixtures for tests that run a real framework against the mock model and the real binary.

| fixture | gives |
|---|---|
| `folder` | an empty working folder, whose `.reseal/` is the store. Every test gets one, with an empty home folder |
| `model` | a `MockModel`, to which `OPENAI_BASE_URL` points |
| `cli` | a function that runs the CLI with `--json`, such as `cli("approve", "order-17")`, and returns its output |
"""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from mock_model import MockModel

# Some frameworks read these when they are imported, so they are set before any test module is.
for name in list(os.environ):
    is_framework_setting = name.startswith(("OPENAI_", "ANTHROPIC_", "LANGCHAIN_", "LANGSMITH_", "LOGFIRE_", "OTEL_"))
    if is_framework_setting or name.upper().endswith("_PROXY") or name in ("RESEAL_STORE", "RESEAL_MODE", "MODEL"):
        del os.environ[name]
os.environ.update(OPENAI_API_KEY="dummy", OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")
if os.environ.get("RESEAL_BIN"):
    os.environ["RESEAL_BIN"] = os.path.abspath(os.environ["RESEAL_BIN"])


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    if not os.environ.get("RESEAL_BIN"):
        pytest.skip("RESEAL_BIN does not name the CLI")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    # The binary compiles its guest once for each cache, so the tests share one.
    cache = os.environ.get("RESEAL_TEST_CACHE") or str(tmp_path_factory.getbasetemp() / "cache")
    monkeypatch.setenv("XDG_CACHE_HOME", cache)
    # The mock needs no certificates, and loading the usual ones takes most of the time that building an agent does.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="session")
def _server() -> Iterator[MockModel]:
    """One server for all tests, because a framework may keep the first client that it makes, and so its URL."""
    server = MockModel()
    yield server
    server.close()


@pytest.fixture(autouse=True)
def model(_server: MockModel, monkeypatch: pytest.MonkeyPatch) -> MockModel:
    """It is automatic, so that no test can reach a real provider."""
    _server.reset()
    monkeypatch.setenv("OPENAI_BASE_URL", _server.url)
    return _server


@pytest.fixture
def cli() -> Callable[..., Any]:
    def run(*arguments: str | Path, status: int | tuple[int, ...] = (0, 3, 4)) -> Any:
        """By default it also accepts the exit statuses of a run that is waiting or has halted."""
        command = [os.environ["RESEAL_BIN"], "--json", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode in (status if isinstance(status, tuple) else (status,)), done
        return json.loads(done.stdout)

    return run
