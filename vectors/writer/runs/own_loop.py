"""Runs in which Reseal calls the model and the tools."""

from pathlib import Path

from .. import agents
from ..command import Reseal
from ..messages import FILES
from ..requests import fetch

PROVIDERS = {"responses": "/v1", "anthropic": "", "gemini": ""}
NAMES = ["day", "till", "waiting", "copy", "amended", "halted", "sandboxed", "private", "claimed", "served", *PROVIDERS]


def make(reseal: Reseal, upstream: str, key: Path) -> None:
    make_signed_run(reseal, key)
    make_erased_runs(reseal)
    make_served_run(reseal, upstream)

    reseal.ok("run till.toml 'Add these up.' --name till " + " ".join(f"--attach {file}" for file in FILES))
    reseal.ok("run pays.toml 'Pay the baker.' --name waiting")
    # The write that is released at that step is unknown in a copy.
    reseal.ok("fork day@3 copy")
    reseal.ok("run thrifty.toml Count. --name halted")
    reseal.ok("run sandboxed.toml Count. --name sandboxed")
    # This goes from rules 1 to rules 2.
    reseal.ok("run counts.toml Count. --name amended")
    reseal.ok("amend amended --agent till.toml")

    for provider, path in PROVIDERS.items():
        (reseal.folder / "remote.toml").write_text(agents.remote(provider, upstream + path))
        reseal.ok(f"run remote.toml Pay. --name {provider}")


def make_signed_run(reseal: Reseal, key: Path) -> None:
    signed = f"--by Ada --key {key}"
    reseal.ok("run day.toml 'Pay the miller, at 12 Mill Lane.' --name day")
    reseal.ok(f"""approve day --arguments '{{"cents": 450}}' --comment 'Matches invoice 17.' {signed}""")
    reseal.ok(f"deny day --reason 'Too much.' {signed}")
    reseal.ok(f"approve day {signed}")
    reseal.ok(f"resolve day --retry {signed}")
    reseal.ok(f"resolve day --result Arrived. --comment 'The bank says so.' {signed}")
    reseal.ok(f"sign day --key {key}")


def make_erased_runs(reseal: Reseal) -> None:
    reseal.ok("run private.toml 'Pay 3 Oven Road.' --name private --mode auto")
    reseal.ok("erase private --matching 'Oven Road' --yes --by Ada --reason 'The customer asked.'")
    # A store tells what it erased itself from what a bundle only claims was erased.
    reseal.ok("run private.toml 'Pay 5 Yeast Street.' --name claimed --mode auto --store elsewhere")
    reseal.ok("export claimed --audit --redact 'Yeast Street' -o claimed.car --store elsewhere")
    reseal.ok("import claimed.car")


def make_served_run(reseal: Reseal, upstream: str) -> None:
    """A run of `reseal serve`, whose model call is tried twice."""
    (reseal.folder / "clerk.toml").write_text(agents.remote("openai", f"{upstream}/busy/v1"))
    with reseal.listening("serve --agent clerk.toml") as url:
        fetch(f"{url}/v1/runs", {"agent": "clerk", "name": "served", "text": "Which bread?"})
        reseal.run("log served --follow").check_returncode()
