import os
import shutil
import sys

import pytest

pytest.register_assert_rewrite("harness")

from harness import PROGRAMS, Harness  # noqa: E402


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """One cache for all tests, so that Reseal compiles its guest only once."""
    return os.environ.get("RESEAL_TEST_CACHE") or tmp_path_factory.mktemp("cache")


@pytest.fixture
def reseal(tmp_path, cache):
    if not os.environ.get("RESEAL_BIN"):
        pytest.skip("RESEAL_BIN does not name the reseal binary")
    return Harness(os.path.abspath(os.environ["RESEAL_BIN"]), tmp_path, cache)


@pytest.fixture(params=["whole", "streamed"])
def mode(request):
    return request.param


@pytest.fixture
def sdk():
    """Gives a function that builds the command for a scenario of an SDK's program."""
    return lambda program, scenario, mode="whole": [sys.executable, PROGRAMS / f"{program}.py", scenario, mode]


@pytest.fixture
def framework():
    """Gives a function that builds the command for a framework's agent, or skips the test if it is not installed."""

    def command(file_name, mode, scenario="agent"):
        if file_name.endswith(".mjs"):
            interpreter = shutil.which("node")
            if not interpreter or not (PROGRAMS / "../../../../guest-abi/js/node_modules/ai").exists():
                pytest.skip("this needs Node, and `npm ci` in guest-abi/js")
        else:
            interpreter = os.environ.get("RESEAL_FRAMEWORKS_PYTHON")
            if not interpreter:
                pytest.skip("RESEAL_FRAMEWORKS_PYTHON does not name a Python that has the frameworks")
        return [interpreter, PROGRAMS / file_name, scenario, mode]

    return command
