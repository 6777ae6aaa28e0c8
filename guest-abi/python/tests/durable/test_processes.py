"""The life of the `reseal drive` child, crashes on either side of it, and `fork()`."""

import os
import signal
import threading
from pathlib import Path

import pytest

import reseal
from reseal._durable import child
from support import needs_cli, refused

from .shop import (
    RUN,
    cli,
    drive_pid,
    has_ended,
    kill_drive,
    lock_the_run,
    note,
    notes,
    output_of,
    pay,
    payments,
    program,
    state,
    wait_until,
)

pytestmark = needs_cli


def test_blocks_and_clients_share_one_child_which_ends_when_idle(monkeypatch):
    with reseal.durable("a"):
        pid = drive_pid()
    with reseal.durable("b"):
        reseal.Client().runs()
        assert drive_pid() == pid
        monkeypatch.setattr(child, "_IDLE_SECONDS", 0)
    wait_until(lambda: has_ended(pid))
    with reseal.durable("c"):
        assert pay(1) == "paid 1"


@pytest.mark.parametrize("ending", ["exit", "SIGKILL", "SIGTERM"])
def test_the_child_ends_with_its_parent(ending):
    with program("""
        with reseal.durable(RUN):
            print(drive_pid())
            sys.stdin.read()
    """) as parent:
        pid = int(parent.stdout.readline())
        assert not has_ended(pid)
        if ending == "exit":
            parent.stdin.close()
        else:
            parent.send_signal(signal.Signals[ending])
        wait_until(lambda: has_ended(pid))


def test_a_program_that_exits_waits_for_its_store_to_close(monkeypatch):
    slow = Path("slow-to-close").absolute()
    slow.write_text(f'#!/bin/sh\n"{os.environ["RESEAL_BIN"]}" "$@"\nsleep 1\ntouch "{slow}.closed"\n')
    slow.chmod(0o755)
    monkeypatch.setenv("RESEAL_BIN", str(slow))
    output_of("""
        with reseal.durable(RUN):
            pay(1)
    """)
    assert Path(f"{slow}.closed").exists()


@pytest.mark.parametrize("start", ["os.fork() or (sys.stdin.read(), os._exit(0))", "subprocess.Popen(['cat'])"])
def test_the_parents_other_children_do_not_keep_it_running(start):
    with program(f"""
        with reseal.durable(RUN):
            {start}
            print(drive_pid())
            signal.pause()
    """) as parent:
        pid = int(parent.stdout.readline())
        parent.kill()
        wait_until(lambda: has_ended(pid))


SLOW_PAYMENT = """
    # A shell's background job ignores Ctrl-C, and so would its descendants.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    @reseal.step
    def pay_slowly():
        note("payments.txt", 500)
        print(drive_pid())
        sys.stdin.read()

    with reseal.durable(RUN):
        pay(1)
        pay_slowly()
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=lambda ending: ending.name)
def test_a_write_that_a_signal_cuts_short_is_not_repeated(ending):
    with program(SLOW_PAYMENT) as first:
        pid = int(first.stdout.readline())
        os.killpg(first.pid, ending)
        wait_until(lambda: has_ended(pid))
    with program(SLOW_PAYMENT) as second:
        assert "cannot tell whether call" in second.communicate()[1]
    cli("resolve", RUN, "--result", "null")
    assert output_of(SLOW_PAYMENT) == []
    assert (payments(), state()) == ([1, 500], "finished")


def test_a_write_that_is_still_running_cannot_be_retried():
    with program(SLOW_PAYMENT) as running:
        running.stdout.readline()
        with refused("still_running"):
            reseal.Client().resolve(RUN, retry=True)


def test_nothing_runs_once_the_child_has_died():
    with refused("drive", "killed by signal 9; run the program again"), reseal.durable(RUN):
        pay(1)
        kill_drive()
        pay(2)
    assert payments() == [1]
    with reseal.durable(RUN):
        pay(1)
        pay(2)
    assert payments() == [1, 2]


@pytest.mark.parametrize("effect", ["write", "read"])
@pytest.mark.parametrize("outcome", [{"receipt": (1, "é")}, LookupError("no such account")], ids=["value", "error"])
def test_the_outcome_of_a_call_is_saved_even_if_the_child_dies_during_it(effect, outcome):
    @reseal.step(effect=effect)
    def charge():
        note("charges.txt", "charged")
        kill_drive()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def charge_and_describe():
        try:
            return repr(charge())
        except LookupError as error:
            return repr(error)

    with refused("drive"), reseal.durable(RUN):
        charge_and_describe()
    with reseal.replaying(RUN):
        assert charge_and_describe() == repr(outcome)
    assert notes("charges.txt") == ["charged"]
    assert cli("verify", RUN)["ok"]


def test_saving_a_result_without_the_child_waits_for_the_runs_lock():
    @reseal.step
    def charge():
        kill_drive()
        threading.Timer(1, lock_the_run().close).start()
        return "charged"

    with refused("drive"), reseal.durable(RUN):
        charge()
    with reseal.replaying(RUN):
        assert charge() == "charged"


def test_a_child_that_dies_while_idle_is_replaced():
    for number in range(3):
        with reseal.durable(f"order-{number}"):
            pay(number)
        os.kill(drive_pid(), signal.SIGKILL)
        assert len(reseal.Client().runs()) == number + 1
        os.kill(drive_pid(), signal.SIGKILL)


def test_forked_processes_have_their_own_children():
    lines = output_of("""
        import multiprocessing

        def order(number):
            with reseal.durable(f"order-{number}"):
                pay(number)
                return os.getpid(), drive_pid()

        with reseal.durable("parent"):
            pay(100)
            with multiprocessing.get_context("fork").Pool(2) as pool:
                pairs = set(pool.map(order, range(4))) | {(os.getpid(), drive_pid())}
            pay(101)
        print(len({parent for parent, _ in pairs}) == len({drive for _, drive in pairs}) == len(pairs) > 1)
    """)
    assert lines == ["True"]
    assert sorted(payments()) == [0, 1, 2, 3, 100, 101]
    assert [run["state"] for run in cli("runs")] == ["finished"] * 5


def test_a_forked_process_cannot_use_or_end_its_parents_block():
    lines = output_of("""
        with reseal.durable(RUN):
            pay(1)
            if os.fork() == 0:
                try:
                    pay(2)
                except reseal.ScopeError as error:
                    print(error)
            else:
                os.wait()
                print(state())
                pay(3)
    """)
    assert "before this process was forked" in lines[0]
    assert (lines[1:], payments(), state()) == (["program"], [1, 3], "finished")


def use_script_as_binary(monkeypatch, script):
    Path("fake").write_text(f"#!/bin/sh\n{script}\n")
    Path("fake").chmod(0o755)
    monkeypatch.setenv("RESEAL_BIN", "fake")


@pytest.mark.parametrize("idle_seconds", [10, 0])
def test_a_program_waits_at_exit_for_its_child_even_if_that_was_retired(monkeypatch, idle_seconds):
    use_script_as_binary(monkeypatch, f'"{os.environ["RESEAL_BIN"]}" "$@"; sleep 1; touch "{Path.cwd()}/closed"')
    output_of(f"""
        import time
        reseal._durable.child._IDLE_SECONDS = {idle_seconds}
        reseal.Client().runs()
        time.sleep(0.1)
    """)
    assert Path("closed").exists()


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("echo 'libc is too old' >&2; exit 7", "(?s)exited with status 7; check RESEAL_BIN.*libc is too old"),
        ("echo hello; exec cat >/dev/null", r"belongs to no request \(hello\)"),
        (
            """read line; echo '{"id": 1, "error": {"kind": "request", "message": "unknown variant `open`"}}'""",
            "too old for durable runs",
        ),
    ],
)
def test_a_binary_that_does_not_work_is_explained(monkeypatch, script, problem):
    use_script_as_binary(monkeypatch, script)
    with refused("drive", problem), reseal.durable(RUN):
        pay(1)
    assert payments() == []


def test_a_store_that_cannot_be_opened_is_named():
    Path("taken").write_text("a file")
    with pytest.raises(reseal.DriveError, match="taken"), reseal.durable(RUN, store="taken"):
        pay(1)
    assert payments() == []
