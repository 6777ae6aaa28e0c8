import contextlib
import os
from unittest import mock

import pytest

import providers
from agent import RESEAL_BIN, Agent
from mock_server import MockServer


@pytest.fixture(scope="session", autouse=True)
def empty_environment(tmp_path_factory):
    """Keeps the user's keys, proxies and settings from the SDKs and from Reseal."""
    variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("home"))}
    cache = os.environ.get("RESEAL_TEST_CACHE") or str(tmp_path_factory.mktemp("cache"))
    variables |= {"XDG_CACHE_HOME": cache, "OTEL_SDK_DISABLED": "true"}
    with mock.patch.dict(os.environ, variables, clear=True):
        yield


@pytest.fixture(params=providers.ALL, ids=lambda provider: provider.name)
def provider(request):
    return request.param


@pytest.fixture
def make_agent(tmp_path):
    """Gives a function that starts a provider's mock, and writes an agent file for it."""
    if not RESEAL_BIN:
        pytest.skip("RESEAL_BIN does not name the reseal binary")
    with contextlib.ExitStack() as servers:
        yield lambda provider, **settings: Agent(tmp_path, servers.enter_context(MockServer(provider)), **settings)
