"""The promises that examples/durable/ makes for each Python framework, at its default settings.

RESEAL_SEED=N repeats the kills of an earlier run, as far as the machine's timing allows.
"""

import difflib
import itertools
import os
import random
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from crashes import KILLED, WAITING, Kill, fork_server
from mock_model import SHOP_ANSWER

import reseal

EXAMPLES = Path(__file__).resolve().parents[3] / "examples/durable"
RUN = "order-17"
PAYMENT = "baker 500"
KILLS = 100
# An order is killed at every seventh milestone. A kill can make the next execution skip a few, but never that many.
STRIDE = 7

each_example = pytest.mark.parametrize(
    "example", [EXAMPLES / name for name in ("openai-agents", "pydantic-ai", "langchain")], ids=lambda path: path.name
)


def payments(folder=Path()):
    file = folder / "payments.txt"
    return file.read_text().splitlines() if file.exists() else []


def altered(example, old, new):
    """A copy of the durable program, with one change."""
    source = (example / "durable.py").read_text()
    assert source.count(old) == 1
    copy = Path("altered.py").absolute()
    copy.write_text(source.replace(old, new))
    return copy


@each_example
def test_the_durable_agent_differs_by_at_most_three_lines(example):
    def code(file):
        lines = (example / file).read_text().splitlines()
        return [line for line in lines if line and not line.startswith(("import ", "from "))]

    # A line that is only indented counts as changed.
    changes = difflib.SequenceMatcher(a=code("plain.py"), b=code("durable.py"), autojunk=False).get_opcodes()
    sizes = [max(a_end - a_start, b_end - b_start) for tag, a_start, a_end, b_start, b_end in changes if tag != "equal"]
    assert 1 <= sum(sizes) <= 3


@each_example
def test_a_call_that_is_approved_while_the_program_is_not_running_runs_once(example, cli, model):
    def run():
        return subprocess.run([sys.executable, example / "durable.py"], capture_output=True, text=True)

    first = run()
    assert first.returncode == 1
    assert f"reseal approve {RUN}" in first.stderr
    assert [run["state"] for run in cli("runs")] == ["approval"]
    cli("approve", RUN)
    assert payments() == []

    second = run()
    assert (second.returncode, second.stdout) == (0, f"{SHOP_ANSWER}\n"), second.stderr
    runpy.run_path(example / "durable.py")
    assert (payments(), len(model.questions)) == ([PAYMENT], 3)
    assert cli("verify", RUN)["ok"]


@each_example
def test_the_bundle_replays_with_no_model_and_no_tools(example, cli, model, capsys, monkeypatch):
    docstring = '"""Count the bread."""'
    program = altered(example, docstring, f'{docstring}\n    open("counted.txt", "w").close()')
    with pytest.raises(reseal.Waiting):
        runpy.run_path(program)
    cli("approve", RUN)
    runpy.run_path(program)
    cli("export", RUN, "-o", "order.car")
    assert {"counted.txt", "payments.txt"} <= set(os.listdir())

    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    model.stop()
    capsys.readouterr()
    with reseal.replaying("../order.car"):
        runpy.run_path(program)
    assert capsys.readouterr().out == f"{SHOP_ANSWER}\n"
    assert (os.listdir(), len(model.questions)) == ([], 3)

    with pytest.raises(reseal.Diverged, match="butcher"), reseal.replaying("../order.car"):
        runpy.run_path(altered(example, '"Pay the baker."', '"Pay the butcher."'))


class Order:
    """One run in a folder of its own, with a person who looks after it. Every execution is checked."""

    _numbers = itertools.count()

    def __init__(self, server, program, model, cli):
        self.folder = Path(f"order-{next(self._numbers)}").absolute()
        self.folder.mkdir()
        self.is_approved = False
        self.log = []
        self._server = server
        self._program = program
        self._model = model
        self._cli = cli
        self._client = reseal.Client(self.folder / ".reseal")

    @property
    def sealed_replies(self):
        return sum(step["kind"] == "reply" for step in self.log)

    def state(self):
        return next((run["state"] for run in self._client.runs()), None)

    def execute(self, kill=None):
        self._model.questions.clear()
        execution = self._server.run(self._program, self.folder, kill)
        assert execution.status in ([KILLED] if kill else [0, WAITING]), execution.output
        assert payments(self.folder) in ([], [PAYMENT]), "the payment was repeated"
        assert self.is_approved or not payments(self.folder), "the payment was not approved"
        # The mock's nth reply answers the request that holds n - 1 results.
        for question in self._model.questions:
            assert len(question.results) >= self.sealed_replies, "a sealed reply was asked for again"

        earlier_log, earlier_replies = self.log, self.sealed_replies
        self.log = self._command("log", RUN) if self.state() else []
        assert self.log[: len(earlier_log)] == earlier_log, "a sealed step was lost"
        confirmed_replies = sum(milestone.startswith("answered seal_reply") for milestone in execution.milestones)
        assert self.sealed_replies >= earlier_replies + confirmed_replies, "a confirmed reply was not stored"
        return execution

    def approve(self):
        execution = self.execute()
        assert (execution.status, self.state()) == (WAITING, "approval")
        self._client.approve(RUN)
        self.is_approved = True
        return execution

    def resolve_if_unknown(self):
        """The program is restarted first, since that is when it must not pay again."""
        if self.state() != "unknown":
            return
        assert self.execute().status == WAITING
        if payments(self.folder):
            self._client.resolve(RUN, result="Paid.")
        else:
            self._client.resolve(RUN, retry=True)

    def finish(self):
        execution = self.execute()
        assert (execution.status, execution.output) == (0, f"{SHOP_ANSWER}\n")
        assert (self.state(), payments(self.folder), self.sealed_replies) == ("finished", [PAYMENT], 3)
        assert self._command("verify", RUN)["ok"]
        return execution

    def _command(self, *arguments):
        return self._cli("--store", self.folder / ".reseal", *arguments)


def intervals_of(execution):
    """The time from each milestone to the next."""
    return {name: end - start for (name, start), (_, end) in itertools.pairwise(execution.milestones.items())}


@each_example
def test_kills_at_random_moments_repeat_no_payment_and_lose_no_reply(example, cli, model, folder):
    seed = int(os.environ.get("RESEAL_SEED") or random.randrange(2**32))
    print(f"RESEAL_SEED={seed}")
    chance = random.Random(seed)

    with fork_server(example / "plain.py", folder / "warm-up") as server:
        undisturbed = Order(server, example / "durable.py", model, cli)
        # The keys say whether the payment has been approved.
        intervals = {False: intervals_of(undisturbed.approve()), True: intervals_of(undisturbed.finish())}
        places = [(is_approved, milestone) for is_approved in intervals for milestone in intervals[is_approved]]

        landings, states, reply_counts = Counter(), Counter(), Counter()
        offsets = itertools.cycle(chance.sample(range(STRIDE), STRIDE))
        while landings.total() < KILLS:
            order = Order(server, example / "durable.py", model, cli)
            for is_approved, milestone in places[next(offsets) :: STRIDE][: KILLS - landings.total()]:
                if is_approved and not order.is_approved:
                    order.approve()
                delay = chance.uniform(0, intervals[is_approved][milestone])
                execution = order.execute(Kill(milestone, delay, kills_drive_too=chance.random() < 0.5))
                landings[is_approved, list(execution.milestones)[-1]] += 1
                states[order.state()] += 1
                reply_counts[order.sealed_replies] += 1
                order.resolve_if_unknown()
            if not order.is_approved:
                order.approve()
            order.finish()

    print(f"{len(places)} places; kills by the state that they left: {dict(states)}")
    assert set(landings) == set(places)
    assert set(states) == {None, "program", "tools", "approval", "unknown", "finished"}
    assert set(reply_counts) == {0, 1, 2, 3}


# The fourth request or call is the payment.
PAID_BUT_NOT_SEALED = Kill("sending seal_result 4", delay=0)


@each_example
def test_the_checks_pass_a_kill_just_after_the_payment_and_fail_a_faulty_program(example, cli, model, folder):
    def killed_after_paying(program):
        order = Order(server, program, model, cli)
        order.approve()
        order.execute(PAID_BUT_NOT_SEALED)
        assert payments(order.folder) == [PAYMENT]
        return order

    with fork_server(example / "plain.py", folder / "warm-up") as server:
        order = killed_after_paying(example / "durable.py")
        assert order.state() == "unknown"
        order.resolve_if_unknown()
        order.finish()

        order = killed_after_paying(altered(example, '"stock": "read"', '"stock": "read", "pay": "idempotent"'))
        with pytest.raises(AssertionError, match="the payment was repeated"):
            order.finish()

        order = killed_after_paying(example / "durable.py")
        shutil.rmtree(order.folder / ".reseal")
        with pytest.raises(AssertionError, match="a sealed reply was asked for again"):
            order.finish()
