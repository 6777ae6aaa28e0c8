"""The agent files, scripts and other files with which the runs are made and continued."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .command import Json
from .messages import FILES, USAGE, calls, paying, says

TOOLS = """
[[tools]]
name = "stock"
description = "Count the loaves."
effect = "read"
command = ["echo", "12 loaves"]

[[tools]]
name = "pay"
description = "Pay a supplier."
command = ["sh", "-c", "echo paid $(cat)"]
parameters = { type = "object", properties = { cents = { type = "integer" } }, required = ["cents"] }

[[tools]]
name = "wire"
description = "Send money abroad, and never hear back."
command = ["sh", "-c", "kill -9 $$"]
"""
PRICE = "price = { input = 2, output = 10 }"
CACHE_PRICE = "price = { input = 2, output = 10, cache_read = 0.2, cache_write = 2.5 }"
CODER = """builtins = ["spawn"]
check = ["true"]
limits = { result_bytes = 1000 }
"""

SCRIPTS: dict[str, list[Json]] = {
    "pays": [paying(500), says("Paid 500."), says("Anything else?")],
    "counts": [calls(("stock", {})), says("12 loaves."), says("Still 12.")],
    "day": [paying(500), paying(90000), calls(("wire", {})), says("Good night."), says("Good morning.")],
    "till": [
        calls(("read_file", {"path": "invoice.pdf"})),
        says("Twelve."),
        says('{"total": 12}'),
        says("{}"),
        says('{"total": 13}'),
    ],
    "talks": [says(f"Answer {number}.") for number in range(12)],
    "family": [calls(("spawn", {"task": "Count."}), ("wait", {})), says("All is counted.")],
    "family.child": [calls(("stock", {})), says("12.")],
}


def agent(script: str, settings: str = "", model: str = PRICE) -> str:
    return with_model(f'provider = "script"\nscript = "{script}.jsonl"\n{model}', settings)


def with_model(model: str, settings: str = "") -> str:
    return f'prompt = "You look after the shop."\n{settings}\n[model]\n{model}\n{TOOLS}'


def remote(provider: str, base_url: str, settings: str = "") -> str:
    """An agent whose model is the writer's own server. Its port is of no use later, so such a file is not frozen."""
    model = f'provider = "{provider}"\nname = "some-model"\nbase_url = "{base_url}"\n'
    return with_model(f'{model}api_key_env = "OPENAI_API_KEY"\nstream = false\n{CACHE_PRICE}', settings)


AGENTS = {
    "pays": agent("pays"),
    "day": agent("day"),
    "counts": agent("counts"),
    "talks": agent("talks"),
    "private": agent("pays", "erasable = true"),
    "thrifty": agent("counts", "limits = { model_calls_per_episode = 1 }"),
    "checked": agent("talks", 'check = ["true"]'),
    "family": agent("family", 'builtins = ["spawn"]'),
    "long": agent("talks", model="context_tokens = 8000"),
    "sandboxed": agent("counts", "sandbox = { network = false }"),
    "till": agent("till", 'builtins = ["read_file"]\noutput_schema = { required = ["total"] }', CACHE_PRICE),
    "coder": agent("talks", CODER + 'workspace = { folder = "repo", snapshots = true }'),
    "forgetful": agent("talks", CODER + 'workspace = { folder = "repo" }'),
}
# The import translates this, and keeps the original beside each message.
CONVERSATION = {"conversations": [{"from": "human", "value": "Any flour?"}, {"from": "gpt", "value": "3 sacks."}]}


def write(folder: Path) -> None:
    (folder / "repo").mkdir(parents=True)
    (folder / "repo/prices.txt").write_text("rye 300\n")
    for name, text in AGENTS.items():
        (folder / f"{name}.toml").write_text(text)
    for name, replies in SCRIPTS.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(it | {"usage": USAGE}) + "\n" for it in replies))
    for name, data in FILES.items():
        (folder / name).write_bytes(data)
    (folder / "seen.jsonl").write_text(json.dumps(CONVERSATION) + "\n")
    shutil.copyfile(Path(__file__).with_name("client.py"), folder / "client.py")


@contextmanager
def shop(folder: Path) -> Iterator[None]:
    """Makes a new folder with those files, and deletes it afterwards. It fails if the folder exists."""
    folder.mkdir()
    try:
        write(folder)
        yield
    finally:
        shutil.rmtree(folder)
