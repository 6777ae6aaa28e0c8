"""The wheel that check.sh built and installed."""

import re
from importlib.metadata import files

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
