"""The wheel that check.sh built and installed."""

import re
import subprocess
import sys
from importlib.metadata import files

import pytest

import reseal
from support import REPOSITORY


def test_the_wheel_holds_the_stock_guest_and_its_types() -> None:
    installed = {str(path): path for path in files("reseal")}
    assert installed["reseal/guest.wasm"].read_binary() == (REPOSITORY / "host/guest/guest.wasm").read_bytes()
    assert "reseal/py.typed" in installed


def test_the_readme_example_runs() -> None:
    (example,) = re.findall(r"```python\n(.*?)```", (REPOSITORY / "guest-abi/python/README.md").read_text(), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["later"].status().state == "finished"


def test_an_adapter_is_imported_on_first_use() -> None:
    source = "import reseal, sys; assert 'reseal.adapter' not in sys.modules; reseal.adapter.current()"
    subprocess.run([sys.executable, "-c", source], check=True)
    assert not hasattr(reseal, "adaptor")


def test_errors_go_by_their_public_names() -> None:
    assert {reseal.Waiting.__module__, reseal.Denied.__module__, reseal.ResealError.__module__} == {"reseal"}


def test_common_mistakes_are_explained() -> None:
    run = reseal.Run.start({})
    run.input("Hello")
    assert reseal.verify(run.bundle()).ok
    with pytest.raises(TypeError, match="read_bytes"):
        reseal.verify("run.car")
    with pytest.raises(TypeError, match="assistant message"):
        run.reply("Hi")
