"""The commands that open, verify, replay and continue the runs. None needs a model server or the sandbox."""

from .command import Json
from .runs import NAMES, outside

APPROVERS = "--approvers allowed_signers"
EVERY_VERDICT = f"--signers allowed_signers {APPROVERS} --timestamp-ca timestamp_ca.pem"

VERIFYING = [f"verify {run} --allow-erased" for run in NAMES]
READING = [
    "runs",
    "runs --state approval --state program",
    "search 'invoice 17'",
    f"verify day --signers allowed_signers {APPROVERS}",
    f"verify order {APPROVERS}",
    "replay till --agent till.toml",
    "show till --definition",
    "show order --definition",
    "checkout coder latest",
    "checkout coder@1 earliest",
    "checkout cluttered attic",
    "checkout recorded desk",
]
CONTINUING = [
    "send day More. --agent day.toml",
    "send till Again. --attach shelf.png --agent till.toml",
    "send amended Total? --agent till.toml",
    "send private More. --agent private.toml",
    "send long More. --agent long.toml",
    "approve waiting --agent pays.toml",
    "approve logged --agent pays.toml",
    "resolve copy --result Found. --agent day.toml",
    "resume halted --grant model_calls_per_episode=1 --agent thrifty.toml",
    "resume failed --agent talks.toml",
    "resume counting --agent counts.toml",
    "resume checking --agent checked.toml",
    "fork seen-1 heard --agent talks.toml",
    "fork recorded overheard --agent talks.toml",
]
# A copy has no unclaimed write, no live child and no workspace, so only a store can do these.
CONTINUING_IN_A_STORE = [
    *CONTINUING,
    "resume unclaimed --agent pays.toml",
    "resume family --agent family.toml",
    "send coder More. --agent coder.toml",
    "erase day --matching 'The bank says' --yes --by Ada",
    "gc",
]
WITH_CONTEXT = ["till", "long", "private", "responses", "anthropic", "gemini", "proxied", "seen-1"]

STORE = [
    *READING,
    *VERIFYING,
    *(f"replay {run} --engine native --allow-erased" for run in NAMES),
    *(f"log {run}" for run in NAMES),
    *(f"show {run} --context" for run in WITH_CONTEXT),
    *CONTINUING_IN_A_STORE,
    *VERIFYING,
]
POSTGRES = [*READING, "log day", "log private", *CONTINUING_IN_A_STORE, *VERIFYING]

# The program prints the JSON, and ignores the `--json` that follows it.
RECORDINGS = [f"record --replay {ref} --here -- python3 client.py" for ref in ("recorded", "recorded.audit.car")]

# These must fail, or a verifier that accepts everything would pass.
FAILING = [
    "verify day.redacted.car",
    f"verify day.signed.car {EVERY_VERDICT}",
    f"verify coder.audit.car {APPROVERS}",
]


def for_bundles(files: list[str]) -> list[str]:
    return [
        *(f"verify {file} --allow-erased" for file in files),
        f"verify day.signed.car --signers allowed_signers {APPROVERS}",
        f"verify day.timestamped.car {EVERY_VERDICT}",
        f"verify day.redacted.car --allow-erased {EVERY_VERDICT}",
        "verify till.guest.car.zst --guest bundled",
        *FAILING,
        "log day.redacted.car",
        "checkout coder.car latest",
        "test day.car --agent day.toml",
        *(f"import {run}.audit.car --name {run}" for run in NAMES),
        "import order.car --name plain",
        *CONTINUING,
    ]


def in_session(number: int, *lines: Json) -> list[Json]:
    return [line | {"session": number} for line in lines]


CLOSE = {"op": "close", "completed": True}
DRIVE: list[Json] = [
    {"op": "open", "replay": "order"},
    *in_session(
        1, outside.FIRST_REQUEST, outside.PAYMENT, outside.STOCK, outside.HELPER, outside.SECOND_REQUEST, CLOSE
    ),
    {"op": "open", "run": "paused", **outside.OPTIONS},
    *in_session(
        2, outside.FIRST_REQUEST, outside.PAYMENT, {"op": "seal_result", "call": "2.0", "value": "paid"}, CLOSE
    ),
    {"op": "status", "run": "paused"},
    {"op": "status", "run": "unclaimed"},
    {"op": "claim", "run": "unclaimed"},
    {"op": "result", "run": "unclaimed", "call": "2.0", "content": "paid"},
    {"op": "input", "run": "idle", "text": "Total?"},
    {"op": "reply", "run": "idle", "message": {"content": "{}"}},
]
