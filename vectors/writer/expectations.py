"""Runs commands on copies of the frozen stores and bundles, and writes down what later releases must also say."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from . import lists
from .command import USUAL_EXITS, Json, Reseal
from .postgres import Cluster

ANYTHING = "…"
FAILED_VERIFICATION = 5
# These hold words for people, which a later release may improve.
WORDING = {"message", "problems", "warnings", "halt", "note", "differences"}
# These depend on what is on the machine, or on what is running there.
LEFT_OUT = {"unrecorded_changes", "report", "running", "busy"}

Attempt = Callable[[Reseal], list[Json]]


def lasting(value: Json) -> Json:
    """The value without what a later release, or another machine, may say differently."""
    if isinstance(value, list):
        return [lasting(item) for item in value]
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if key not in LEFT_OUT}
        return {key: ANYTHING if key in WORDING and item else lasting(item) for key, item in kept.items()}
    return value


def agreed(first: Json, second: Json) -> Json:
    """What two attempts have in common. They differ in new times, ids, salts and temporary folders."""
    if isinstance(first, list) and len(first) == len(second):
        return [agreed(*pair) for pair in zip(first, second, strict=True)]
    if isinstance(first, dict):
        return {key: agreed(item, second[key]) for key, item in first.items()}
    return first if first == second else ANYTHING


def commands(lines: list[str]) -> Attempt:
    def row(reseal: Reseal, line: str) -> Json:
        done = reseal.run(f"{line} --json")
        assert done.returncode in ([FAILED_VERIFICATION] if line in lists.FAILING else USUAL_EXITS), done
        # How much `gc` frees depends on how a release lays out its store.
        prints = ANYTHING if line == "gc" else lasting(json.loads(done.stdout))
        return {"command": line, "exit": done.returncode, "prints": prints}

    return lambda reseal: [row(reseal, line) for line in lines]


def drive_lines(reseal: Reseal) -> list[Json]:
    with reseal.drive() as drive:
        rows = [{"line": line, "prints": lasting(drive.send(line))} for line in lists.DRIVE]
    assert not any("error" in row["prints"] for row in rows), rows
    return rows


def write(binary: Path, cluster: Cluster, frozen: Path) -> None:
    @contextmanager
    def copy(store: str | None) -> Iterator[Reseal]:
        """Lays the files out as host/tests/it/released.rs does."""
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(frozen / "agents", folder, dirs_exist_ok=True)
            shutil.copytree(frozen / "bundles", folder, dirs_exist_ok=True)
            if store == "sqlite":
                shutil.copytree(frozen / "store", Path(folder, ".reseal"))
            database = cluster.create_database((frozen / "postgres.sql").read_text()) if store == "postgres" else None
            yield Reseal(binary, Path(folder), database)

    def write_list(name: str, store: str | None, attempt: Attempt) -> None:
        with copy(store) as first, copy(store) as second:
            rows = agreed(attempt(first), attempt(second))
        assert all(row.get("exit") != ANYTHING for row in rows), rows
        (frozen / f"{name}.jsonl").write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))

    files = sorted(file.name for file in (frozen / "bundles").iterdir())
    write_list("store", "sqlite", commands(lists.STORE))
    write_list("postgres", "postgres", commands(lists.POSTGRES))
    write_list("bundles", None, commands(lists.for_bundles(files)))
    write_list("recordings", "sqlite", commands(lists.RECORDINGS))
    write_list("drive", "sqlite", drive_lines)
