"""Outside loops, as an adapter makes them."""

from pathlib import Path

from ..command import Drive, Json, Reseal

NAMES = ["order", "paused"]

OPTIONS = {
    "ask": ["pay"],
    "effects": {"stock": "read", "helper": "read"},
    "price": {"input": 2, "output": 10, "cache_read": 0.2, "cache_write": 2.5},
}
USAGE = {"input": 1000, "output": 30, "cache_read": 800, "cache_write": 100}
FIELDS = {"model": "some-model", "temperature": 0}
QUESTION = [{"role": "system", "content": "Mind the shop."}, {"role": "user", "content": "Pay the baker."}]
FOLLOW_UP = [*QUESTION, {"role": "assistant", "content": "Paying."}, {"role": "tool", "content": "paid"}]

FIRST_REQUEST = {"op": "request", "messages": QUESTION, "fields": FIELDS}
SECOND_REQUEST = {"op": "request", "messages": FOLLOW_UP, "fields": FIELDS}
PAYMENT = {"op": "call", "name": "pay", "arguments": {"cents": 500}, "provider_id": "c1"}
STOCK = {"op": "call", "name": "stock", "arguments": {}}
HELPER = {"op": "call", "name": "helper", "arguments": ["Label it."]}
LABEL = {"op": "call", "name": "label", "arguments": {}, "effect": "idempotent"}
INNER_REQUEST = {"op": "request", "messages": ["Label it."], "fields": FIELDS}


class Session:
    """One execution of a program."""

    def __init__(self, drive: Drive, run: str, **options: Json) -> None:
        self.drive = drive
        self.number = drive.op("open", run, **OPTIONS, **options)["session"]

    def expect(self, outcome: str, line: Json, **keys: Json) -> Json:
        answer = self.drive.send({**line, **keys, "session": self.number})
        assert answer.get("outcome") == outcome, (line, answer)
        return answer

    def ask(self, request: Json, **reply: Json) -> None:
        ticket = self.expect("live", request)["ticket"]
        self.expect("sealed", {"op": "seal_reply"}, ticket=ticket, value={"said": reply["text"]}, usage=USAGE, **reply)

    def call(self, call: Json, value: Json, failed: bool = False) -> None:
        self.seal_result(self.expect("live", call)["call"], value, failed)

    def seal_result(self, call: str, value: Json, failed: bool = False) -> None:
        self.expect("sealed", {"op": "seal_result"}, call=call, value=value, failed=failed)

    def close(self, outcome: str) -> None:
        self.expect(outcome, {"op": "close"}, completed=outcome == "closed")


def run_until_approval(session: Session) -> None:
    calls = [{"id": "c1", "name": "pay", "arguments": '{"cents":500}'}]
    session.ask(FIRST_REQUEST, input="Pay the baker.", text="Paying.", thinking="Hm.", calls=calls)
    session.expect("waiting", PAYMENT)
    session.close("waiting")


def make(reseal: Reseal, key: Path) -> None:
    with reseal.drive() as drive:
        run_until_approval(Session(drive, "paused"))
        drive.op("approve", "paused", by="Ada")

        limits = {"model_calls_per_episode": 2}
        run_until_approval(Session(drive, "order", limits=limits))
        drive.op("approve", "order", by="Ada", key=str(key), arguments='{"cents":450}')

        # The second execution has other options, which amends the run. It ends at a read that fails.
        session = Session(drive, "order", limits=limits, erasable=True)
        session.expect("recorded", FIRST_REQUEST)
        session.call(PAYMENT, "paid")
        session.call(STOCK, "The shelf is locked.", failed=True)
        session.expect("closed", {"op": "close"}, completed=False)

        # The third reads again, runs an agent inside a tool, and is stopped by its budget.
        session = Session(drive, "order", limits=limits, erasable=True)
        session.expect("recorded", FIRST_REQUEST)
        session.expect("recorded", PAYMENT)
        session.call(STOCK, 12)
        helper = session.expect("live", HELPER)["call"]
        session.ask(INNER_REQUEST | {"parent": helper}, text="Labelling.")
        session.call(LABEL | {"parent": helper}, None)
        session.seal_result(helper, "Labelled.")
        session.expect("waiting", SECOND_REQUEST)
        session.close("waiting")
        drive.op("grant", "order", limit="model_calls_per_episode", amount=5, by="Ada", comment="Finish it.")

        session = Session(drive, "order", limits=limits, erasable=True)
        for line in (FIRST_REQUEST, PAYMENT, STOCK, HELPER):
            session.expect("recorded", line)
        session.ask(SECOND_REQUEST, text="Paid.")
        session.close("closed")
