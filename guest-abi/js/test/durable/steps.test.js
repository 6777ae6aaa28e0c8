import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { mock, test } from "node:test";
import { CallFailed, Denied, Diverged, DriveError, ScopeError, Unstorable, Waiting } from "reseal";
import { durable, idempotencyKey, now, replaying, step } from "reseal";
import { RUN, latch, rejection, storeTest, until } from "./store.js";

/** A step whose `runs()` says how often its function has run. */
function counted(name, action = () => "done", options) {
  const spy = mock.fn(action);
  return Object.assign(step(name, spy, options), { runs: () => spy.mock.callCount() });
}

test("outside a block, a step just calls its function", async () => {
  const till = {
    cents: 5,
    add: step(function add(more) {
      return this.cents + more();
    }),
  };
  assert.equal(await till.add(() => 2), 7);
  assert.notEqual(idempotencyKey(), idempotencyKey());
  assert.ok((await now()) instanceof Date);
});

test("mistakes in a call are refused before anything runs", async () => {
  const block = () => assert.fail("the block ran");
  await assert.rejects(durable("r", { aks: ["pay"] }, block), { kind: "usage", message: /no option "aks"/ });
  await assert.rejects(durable("r", { ignore: [/x/] }, block), /source/);
  await assert.rejects(durable("r", { ask: new Set(["pay"]) }, block), /ask takes a string or an array/);
  await assert.rejects(durable("r", { limits: new Map([["cost_per_episode", 1]]) }, block), /must be a plain object/);
  await assert.rejects(durable("r", { store: "" }, block), /store must be/);
  await assert.rejects(durable("r", block, {}), /call durable\(name/);
  await assert.rejects(durable(block), /call durable\(name/);
  await assert.rejects(replaying("r", { wait: true }, block), /no option "wait"/);
  assert.throws(() => step(() => {}), /needs a name/);
  assert.throws(() => step("list", async function* () {}), /"list" is a generator/);
  assert.throws(() => step("pay", () => {}, { effect: "reed" }), /read, idempotent, write/);
  assert.throws(() => step("pay", () => {}, { ask: true }), /no option "ask"/);
});

storeTest("bad values of options are refused", async ({ durable }) => {
  for (const options of [
    { mode: "reckless" },
    { wait: "yes" },
    { effects: { pay: "reed" } },
    { limits: { tokens: 1 } },
    { limits: { tokens_per_episode: NaN } },
    { ignore: ["("] },
  ]) {
    const block = () => assert.fail(`the block ran with ${JSON.stringify(options)}`);
    await rejection(durable(block, options), DriveError);
  }
});

storeTest("a second execution and a replay get the recorded values", async (shop) => {
  const value = {
    at: new Date(5),
    total: 10n,
    text: "a\u2028b\n",
    half: "😀"[0],
    items: new Map([["rye", undefined]]),
  };
  const pay = counted("pay", () => value);
  const nothing = counted("nothing", () => {});
  const empty = counted("empty", () => null);
  const block = async () => [await pay("baker", 500), await now(), await nothing(), await empty()];
  const first = await shop.durable(block);
  assert.deepEqual(first[0], value);
  assert.deepEqual(await shop.durable(block), first);
  assert.deepEqual(await shop.replaying(block), first);
  assert.deepEqual([pay.runs(), nothing.runs(), empty.runs()], [1, 1, 1]);
  assert.equal((await shop.client.status(RUN)).state, "finished");
  shop.assertVerifies();
});

storeTest("large and deeply nested values come back", async ({ durable }) => {
  const deep = Array.from({ length: 300 }).reduce((inner) => [inner], "core");
  const value = { deep, long: "é".repeat(1_000_000) };
  const read = counted("read", () => value);
  await durable(read);
  assert.deepEqual(await durable(read), value);
  assert.equal(read.runs(), 1);
});

storeTest("equal calls are separate steps, and parallel calls match in any order", async ({ durable, replaying }) => {
  let count = 0;
  const next = step("next", (label) => `${label}${++count}`);
  const run = async (labels) => [
    await next("x"),
    await next("x"),
    ...(await Promise.all(labels.map((it) => next(it)))),
  ];
  const [first, second, a, b] = await durable(() => run(["a", "b"]));
  assert.deepEqual([first, second], ["x1", "x2"]);
  assert.deepEqual(await replaying(() => run(["b", "a"])), [first, second, b, a]);
});

storeTest("a write's exception is sealed, and thrown again", async ({ durable }) => {
  const pay = counted("pay", () => Promise.reject(new RangeError("too much")));
  await assert.rejects(durable(pay), new RangeError("too much"));
  assert.equal((await rejection(durable(pay), RangeError)).message, "too much");
  assert.equal(pay.runs(), 1);
});

storeTest("a read that failed last is run again", async ({ durable }) => {
  const stock = counted("stock", () => (stock.runs() === 0 ? assert.fail("offline") : 12), { effect: "read" });
  await assert.rejects(durable(stock), /offline/);
  assert.equal(await durable(stock), 12);
});

storeTest("a gated step waits, and runs once with edited arguments", async ({ durable, client }) => {
  const pay = counted("pay", ({ cents }) => `paid ${cents}`);
  const run = () => durable(() => pay({ cents: 500 }), { ask: ["pay"] });
  const { status } = await rejection(run(), Waiting);
  assert.deepEqual([status.state, status.calls[0].arguments, pay.runs()], ["approval", '{"cents":500}', 0]);
  await client.approve(RUN, { call: status.calls[0].id, arguments: { cents: 300 } });
  assert.deepEqual([await run(), await run(), pay.runs()], ["paid 300", "paid 300", 1]);
});

storeTest("positional arguments are edited as a list", async ({ durable, client }) => {
  const pay = step("pay", (supplier, cents) => `${supplier} ${cents}`);
  const run = () => durable(() => pay("baker", 500), { ask: "pay" });
  await rejection(run(), Waiting);
  await client.approve(RUN, { arguments: ["miller", 1] });
  assert.equal(await run(), "miller 1");
});

storeTest("a denied step throws Denied, and the block can continue", async ({ durable, replaying, client }) => {
  const pay = counted("pay");
  const block = async () => (await rejection(pay(), Denied)).message;
  await rejection(durable(block, { ask: ["pay"] }), Waiting);
  await client.deny(RUN, { reason: "not today" });
  assert.match(await durable(block, { ask: ["pay"] }), /not today/);
  assert.match(await replaying(block), /not today/);
  assert.equal(pay.runs(), 0);
});

storeTest("with wait, a block continues when a person decides", async ({ durable, client }) => {
  const result = durable(counted("pay"), { ask: ["pay"], wait: true });
  await until(async () => (await client.runs())[0]?.state === "approval");
  await client.approve(RUN);
  assert.equal(await result, "done");
});

storeTest("with wait, a block that fails does not wait for its gated step", async ({ durable, client }) => {
  const pay = counted("pay");
  const fail = async () => {
    await until(async () => (await client.status(RUN)).state === "approval");
    throw new Error("gave up");
  };
  const block = () => Promise.all([pay(), fail()]);
  await assert.rejects(durable(block, { ask: ["pay"], wait: true }), /gave up/);
  assert.equal(pay.runs(), 0);
});

storeTest("Waiting reaches the caller even if the block swallows or wraps it", async ({ durable }) => {
  const [pay, ship] = [counted("pay"), counted("ship")];
  for (const handle of [() => "ignored", () => ship(), (cause) => Promise.reject(new Error("wrapped", { cause }))]) {
    const block = () => pay().catch(handle);
    await rejection(durable(block, { ask: ["pay"] }), Waiting);
  }
  assert.deepEqual([pay.runs(), ship.runs()], [0, 0]);
});

storeTest("a step that swallows an inner Waiting is not sealed", async ({ durable, client }) => {
  const pay = counted("pay", () => "paid");
  const order = step("order", () => pay().catch(() => "could not pay"), { effect: "idempotent" });
  await rejection(durable(order, { ask: ["pay"] }), Waiting);
  await client.approve(RUN);
  assert.equal(await durable(order, { ask: ["pay"] }), "paid");
  assert.equal(pay.runs(), 1);
});

storeTest("a write in flight is sealed before Waiting is thrown", async ({ durable, openCalls }) => {
  const [started, mayFinish] = [latch(), latch()];
  const ship = step("ship", () => {
    started.open();
    return mayFinish.opened;
  });
  const pay = counted("pay");
  const gated = () => started.opened.then(() => pay()).finally(() => setImmediate(mayFinish.open));
  const block = () => Promise.all([ship(), gated()]);
  const { status } = await rejection(durable(block, { ask: ["pay"] }), Waiting);
  assert.equal(status.calls.length, 1);
  assert.deepEqual(openCalls(), ["pay: approval"]);
});

storeTest("an unstorable result names its step, and the write is not repeated", async ({ durable, client }) => {
  const pay = counted("pay", () => ({ refund() {} }));
  const swallowing = () => pay().catch(() => "ignored");
  const error = await rejection(durable(swallowing), Unstorable);
  assert.match(error.message, /result of "pay".*value\.refund is a function/);
  assert.equal(error.tool, "pay");
  assert.equal((await rejection(durable(pay), Waiting)).status.state, "unknown");
  await client.resolve(RUN, { result: '{"receipt": 17}' });
  assert.deepEqual(await durable(pay), { receipt: 17 });
  assert.equal(pay.runs(), 1);
});

storeTest("an oversize result names its step, and the write is not repeated", async ({ durable }) => {
  const pay = counted("pay", () => "x".repeat(2_000));
  const run = () => durable(pay, { limits: { result_bytes: 1_000 } });
  assert.match((await rejection(run(), Unstorable)).message, /"pay".*result_bytes/);
  await rejection(run(), Waiting);
  assert.equal(pay.runs(), 1);
});

storeTest("a result too large to send is refused, and other runs continue", async ({ store, ...shop }) => {
  const refused = latch();
  const other = durable(
    "other",
    { store },
    step("wait", () => refused.opened),
  );
  // Each of these characters takes two bytes in UTF-8.
  const pay = step("pay", () => "é".repeat(2 ** 28));
  assert.match((await rejection(shop.durable(pay), Unstorable)).message, /result of "pay".*too large/);
  refused.open("done");
  assert.equal(await other, "done");
});

storeTest("a stop in one call lets another finish its inner steps", async ({ durable, openCalls }) => {
  const [started, stopped] = [latch(), latch()];
  const pay = counted("pay");
  const order = step("order", async () => {
    started.open();
    await stopped.opened;
    return pay();
  });
  const broken = step("broken", () => started.opened.then(() => Symbol("unstorable")));
  await rejection(
    durable(() => Promise.all([order(), broken().finally(stopped.open)])),
    Unstorable,
  );
  assert.deepEqual([pay.runs(), openCalls()], [1, ["broken: unknown"]]);
});

storeTest("a block that gives up on a read does not wait for it", async ({ durable }) => {
  const [started, mayFinish] = [latch(), latch()];
  const stock = counted("stock", () => (started.open(), mayFinish.opened), { effect: "read" });
  const timeout = () => started.opened.then(() => Promise.reject(new Error("timed out")));
  await assert.rejects(
    durable(() => Promise.race([stock(), timeout()])),
    /timed out/,
  );
  mayFinish.open(12);
  assert.deepEqual([await durable(stock), stock.runs()], [12, 2]);
});

storeTest("a read in flight is sealed before Waiting is thrown", async ({ durable, openCalls }) => {
  const [started, mayFinish] = [latch(), latch()];
  const stock = step("stock", () => (started.open(), mayFinish.opened));
  const gated = () => started.opened.then(counted("pay")).finally(() => setImmediate(mayFinish.open));
  const block = () => Promise.all([stock(), gated()]);
  await rejection(durable(block, { ask: ["pay"], effects: { stock: "read" } }), Waiting);
  assert.deepEqual(openCalls(), ["pay: approval"]);
});

storeTest("unstorable arguments stop a step before it runs", async ({ durable, openCalls }) => {
  const pay = counted("pay");
  const block = () => pay(new WeakMap());
  assert.match((await rejection(durable(block), Unstorable)).message, /arguments of "pay"/);
  assert.deepEqual([pay.runs(), openCalls()], [0, []]);
});

storeTest("a cancelled write is unknown, and a retry has the same key", async ({ durable, client }) => {
  const keys = [];
  const pay = step("pay", () => {
    keys.push(idempotencyKey());
    if (keys.length === 1) AbortSignal.abort().throwIfAborted();
  });
  await assert.rejects(durable(pay));
  await rejection(durable(pay), Waiting);
  await client.resolve(RUN, { retry: true });
  await durable(() => pay().then(() => pay()));
  assert.equal(keys[1], keys[0]);
  assert.notEqual(keys[2], keys[0]);
});

storeTest("a call that a person marks as failed throws their reason", async ({ durable, client }) => {
  const pay = step("pay", () => Symbol("unstorable"));
  await rejection(durable(pay), Unstorable);
  await client.resolve(RUN, { failed: "the bank has no record" });
  assert.match((await rejection(durable(pay), CallFailed)).message, /the bank has no record/);
});

storeTest("a changed argument or a skipped step diverges", async ({ durable, replaying }) => {
  const pay = counted("pay");
  await durable(() => pay({ cents: 500 }));
  for (const execute of [durable, replaying]) {
    const block = () => pay({ cents: 900 }).catch(() => "ignored");
    const { step, field, diff, message } = await rejection(execute(block), Diverged);
    assert.deepEqual([step, field], [1, "arguments.cents"]);
    assert.match(diff, /500.*900/s);
    assert.ok(message.includes(diff));
  }
  const skipping = () => {};
  await rejection(replaying(skipping), Diverged);
  assert.equal(pay.runs(), 1);
});

storeTest("durable inside replaying joins the replay, and touches no store", async ({ client, folder, ...shop }) => {
  const pay = counted("pay");
  await shop.durable(pay);
  const bundle = await client.export(RUN, join(folder, "run.car"));
  const store = join(folder, "unused");
  assert.equal(await replaying(bundle, { store }, () => durable("any-name", { store }, pay)), "done");
  assert.deepEqual([pay.runs(), existsSync(store)], [1, false]);
});

storeTest("a block cannot be inside one of the same name, and has no idempotency key", async ({ durable }) => {
  assert.match(
    (
      await rejection(
        durable(() => durable(() => {})),
        ScopeError,
      )
    ).message,
    /already open/,
  );
  await rejection(durable(idempotencyKey), ScopeError);
});

storeTest(
  "a block of another run can be inside a step, and its Waiting stops both",
  async ({ store, client, ...shop }) => {
    const [pay, ship] = [counted("pay", () => "paid"), counted("ship")];
    const order = step("order", () => durable("inner", { store, ask: ["pay"] }, pay), { effect: "idempotent" });
    const block = async () => [await order().catch(() => "swallowed"), await ship()];
    assert.equal((await rejection(shop.durable(block), Waiting)).status.run, "inner");
    assert.equal(ship.runs(), 0);
    await client.approve("inner");
    assert.deepEqual(await shop.durable(block), ["paid", "done"]);
  },
);

storeTest("code that outlives a replay cannot go live", async ({ durable, replaying }) => {
  await durable(() => {});
  const [pay, ended] = [counted("pay"), latch()];
  const { late } = await replaying(() => ({ late: ended.opened.then(() => durable(pay)) }));
  ended.open();
  await rejection(late, ScopeError);
  assert.equal(pay.runs(), 0);
});

storeTest("a step that starts after its block has ended fails, and does not run unrecorded", async ({ durable }) => {
  const [pay, ended] = [counted("pay"), latch()];
  const { late } = await durable(() => ({ late: ended.opened.then(() => pay()) }));
  ended.open();
  await assert.rejects(late, /"pay" cannot be recorded, because the block .* has ended/);
  assert.equal(pay.runs(), 0);
});

storeTest("a budget halts a run until it is granted more", async ({ durable, client }) => {
  const pay = counted("pay");
  const run = () => durable(() => pay(1).then(() => pay(2)), { limits: { external_calls_per_episode: 1 } });
  const { status } = await rejection(run(), Waiting);
  assert.deepEqual([status.state, pay.runs()], ["halted", 1]);
  await client.grant(RUN, "external_calls_per_episode", 1);
  await run();
  assert.equal(pay.runs(), 2);
});

storeTest("the client cancels a run, and reports errors by kind", async ({ durable, client }) => {
  await rejection(durable(counted("pay"), { ask: ["pay"] }), Waiting);
  assert.deepEqual((await client.cancel(RUN)).calls, []);
  await assert.rejects(durable(counted("pay"), { ask: ["pay"] }), { kind: "cancelled" });
  await assert.rejects(client.status("absent"), { kind: "not_found" });
  await assert.rejects(client.approve(RUN, "1.0"), /options of approve must be an object/);
});

storeTest("concurrent runs keep their steps apart, and the client lists them all", async ({ store, client }) => {
  const names = Array.from({ length: 120 }, (_, index) => `run-${index}`);
  const echo = counted("echo", (name) => name);
  const runAll = () => Promise.all(names.map((name) => durable(name, { store }, () => echo(name))));
  assert.deepEqual([await runAll(), await runAll(), echo.runs()], [names, names, names.length]);
  assert.deepEqual((await client.runs()).map(({ run }) => run).sort(), names.toSorted());
});

storeTest("two executions of one run do not both make a write", async ({ durable }) => {
  const pay = counted("pay");
  await Promise.allSettled([durable(pay), durable(pay)]);
  assert.deepEqual([await durable(pay), pay.runs()], ["done", 1]);
});

storeTest("a step runs with the arguments that were recorded, even if the caller changes them", async (shop) => {
  const pay = step("pay", ({ cents }) => `paid ${cents}`);
  const order = {};
  const payEach = () => Promise.all([1, 2, 3].map((cents) => pay(Object.assign(order, { cents }))));
  assert.deepEqual(await payEach(), ["paid 1", "paid 2", "paid 3"]);
  assert.deepEqual(await shop.durable(payEach), ["paid 1", "paid 2", "paid 3"]);
});

const TIMED_OUT = new DOMException("The operation was aborted due to timeout", "TimeoutError");
const ABORTS = { "a signal's timeout": TIMED_OUT, "a wrapped abort": new Error("no receipt", { cause: TIMED_OUT }) };

for (const [kind, error] of Object.entries(ABORTS)) {
  storeTest(`a write that fails with ${kind} is unknown, and a retry does not repeat it`, async (shop) => {
    let payments = 0;
    const pay = step("pay", () => {
      payments += 1;
      throw error;
    });
    const payWithRetry = () => pay().catch(() => pay());
    await rejection(shop.durable(payWithRetry), Waiting);
    assert.equal(payments, 1);
    assert.deepEqual(shop.openCalls(), ["pay: unknown"]);
  });
}

storeTest("a bound method is gated under the method's name", async (shop) => {
  const bank = { pay: () => assert.fail("it ran without approval") };
  await rejection(shop.durable(step(bank.pay.bind(bank)), { ask: ["pay"] }), Waiting);
});

storeTest("a bad option's error says what is allowed, and nothing about the protocol", async (shop) => {
  const error = await rejection(shop.durable(() => {}, { effects: { stock: "readonly" } }));
  assert.match(error.message, /`readonly`, expected one of `read`, `idempotent`, `write`; correct that option$/);
});
