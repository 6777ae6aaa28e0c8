import os

import pytest

pytest.register_assert_rewrite("description", "every_state", "harness")

from harness import Bakery  # noqa: E402
from mock_model import MockModel  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--runs", type=int, default=1000, help="how many runs the endurance test starts")
    parser.addoption("--seed", type=int, default=1, help="the seed of Schemathesis")
    parser.addoption("--examples", type=int, default=25, help="how many random requests each operation gets")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """One cache for all tests, so that Reseal compiles its guest only once."""
    return os.environ.get("RESEAL_TEST_CACHE") or tmp_path_factory.mktemp("cache")


@pytest.fixture
def model():
    with MockModel() as model:
        yield model


@pytest.fixture
def bakery(tmp_path, cache, model):
    if not os.environ.get("RESEAL_BIN"):
        pytest.skip("RESEAL_BIN does not name the reseal binary")
    with Bakery(os.path.abspath(os.environ["RESEAL_BIN"]), tmp_path, cache, model.base_url) as bakery:
        yield bakery


@pytest.fixture
def server(bakery):
    return bakery.serve()
