"""The fixtures and settings of the tests, and the table of figures that pytest prints at the end."""

import functools
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

from cli import Reseal
from mount import why_fuse_is_unavailable
from recording import record
from workloads import WORKLOADS

DEFAULT_RANDOM_IMAGES = 3


@dataclass(frozen=True)
class Settings:
    seed: str
    random_images: int
    is_thorough: bool


def pytest_generate_tests(metafunc):
    """A test that takes `workload` runs once for each workload. If it also takes `phase`, it runs for each phase."""
    if "phase" in metafunc.fixturenames:
        pairs = [(workload, phase) for workload in WORKLOADS for phase in workload.phases]
        metafunc.parametrize("workload, phase", pairs, ids=[f"{workload.name}:{phase}" for workload, phase in pairs])
    elif "workload" in metafunc.fixturenames:
        metafunc.parametrize("workload", WORKLOADS, ids=[workload.name for workload in WORKLOADS])


@pytest.fixture(scope="session")
def settings():
    images = os.environ.get("RESEAL_POWER_LOSS_IMAGES")
    seed = os.environ.get("RESEAL_POWER_LOSS_SEED", "1")
    return Settings(seed, int(images or DEFAULT_RANDOM_IMAGES), is_thorough=bool(images))


@pytest.fixture(scope="session")
def reseal(tmp_path_factory):
    """Every test that uses the binary also mounts the file system."""
    if reason := why_fuse_is_unavailable(tmp_path_factory.mktemp("trial-mount")):
        pytest.skip(f"FUSE cannot be mounted: {reason}")
    return Reseal(Path(os.environ["RESEAL_BIN"]).resolve(), tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def recording_of(reseal):
    """Records each workload once, on a disk whose syncs all succeed."""
    workloads = {workload.name: workload for workload in WORKLOADS}
    record_once = functools.cache(lambda name: record(reseal, workloads[name]))
    return lambda workload: record_once(workload.name)


def pytest_terminal_summary(terminalreporter):
    """Prints the counts that tests gave to `record_property`, with a total for each test function."""
    rows_by_test = defaultdict(list)
    for outcome in ("passed", "failed"):
        for report in terminalreporter.getreports(outcome):
            if report.user_properties:
                test, _, case = report.head_line.rstrip("]").partition("[")
                rows_by_test[test].append((case, Counter(dict(report.user_properties))))

    for test, rows in sorted(rows_by_test.items()):
        total = Counter()
        for _, counts in rows:
            total.update(counts)
        terminalreporter.section(test, sep="-")
        named_rows = sorted((case, counts) for case, counts in rows if case)
        for case, counts in [*named_rows, ("total", total)]:
            terminalreporter.line(f"{case:<28}" + "".join(f"{count:>6} {name}" for name, count in counts.items()))
