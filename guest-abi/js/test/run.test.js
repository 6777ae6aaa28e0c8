import assert from "node:assert/strict";
import { test } from "node:test";
import { SHOP, awaitingApproval, calling, finished, reseal } from "./shop.js";

const states = ({ calls }) => Object.fromEntries(calls.map(({ id, state }) => [id, state]));
const lastMessage = (run) => run.context().messages.at(-1);

test("an episode goes from its input to its answer", () => {
  const run = awaitingApproval();
  assert.deepEqual(states(run.status()), { "2.0": "approval" });
  assert.deepEqual(run.memory(), { intents: { baker: "owed" } });
  assert.deepEqual(states(run.approve("2.0")), { "2.0": "ready" });
  assert.equal(run.result("2.0", "receipt 8841").state, "model");
  const { state, text, step, root } = run.reply({ role: "assistant", content: "The baker is paid." });
  assert.deepEqual([state, text, step, root], ["finished", "The baker is paid.", 5, finished().root]);
});

test("the context is in OpenAI's form, and holds no call without its result", () => {
  const run = awaitingApproval();
  assert.deepEqual(lastMessage(run), { role: "user", content: "Pay the baker." });
  run.deny("2.0", "too dear");
  const { messages, tools } = run.context();
  assert.deepEqual(
    messages.map(({ role }) => role),
    ["system", "user", "assistant", "tool", "tool"],
  );
  assert.match(messages[3].content, /denied.*too dear/);
  assert.deepEqual(messages[4], {
    role: "tool",
    tool_call_id: "id_memory_patch",
    name: "memory_patch",
    content: "Memory changed: intents.baker.",
  });
  assert.deepEqual(
    tools.map((tool) => tool.function.name),
    ["stock", "pay", "memory_patch"],
  );
});

test("a context that grew step by step equals one planned afresh", () => {
  const run = reseal.start(SHOP);
  const events = [
    () => run.input("Count."),
    () => run.reply(calling(["stock"])),
    () => run.result("2.0", "12"),
    () => run.feed({ amend: { definition: reseal.define({ prompt: "Be brief." }, run.blocks).definition } }),
    () => run.reply({ content: "Twelve." }),
    () => run.status(),
  ];
  for (const event of events) {
    event();
    assert.deepEqual(run.context(), reseal.restore(run.root, run.blocks).context());
  }
  assert.equal(run.context().messages[0].content, "Be brief.");
});

test("a missing role is added, and empty or repeated call ids are replaced", () => {
  const run = reseal.start(SHOP);
  run.input("Count.");
  run.reply({ tool_calls: calling(["stock", { a: 1 }, "x"], ["stock", { a: 2 }, "x"], ["stock", {}, ""]).tool_calls });
  for (const id of ["2.2", "2.1", "2.0"]) run.result(id, id);
  const [, , reply, ...results] = run.context().messages;
  const ids = ["x", "call_2_1", "call_2_2"];
  assert.equal(reply.role, "assistant");
  assert.deepEqual(
    reply.tool_calls.map(({ id }) => id),
    ids,
  );
  assert.deepEqual(
    results.map((it) => [it.tool_call_id, it.content]),
    ids.map((id, at) => [id, `2.${at}`]),
  );
});

test("a shortened result loses the characters that its cuts split", () => {
  const run = reseal.start({ ...SHOP, limits: { result_bytes_shown: 16 } });
  run.input("Count.");
  run.reply(calling(["stock"]));
  run.result("2.0", `a${"€".repeat(20)}`);
  assert.match(lastMessage(run).content, /^a€€€\n\[.*\]\n€$/);
});

test("a reply given as text is minified, and keeps its digits and key order", () => {
  const run = reseal.start(SHOP);
  run.input("Hello");
  run.reply('{ "content": "a \\" b",\n "2": 1.0, "1": 12345678901234567890 }');
  const held = [...run.blocks.values()].map((bytes) => Buffer.from(bytes).toString());
  assert.ok(held.includes('{"content":"a \\" b","2":1.0,"1":12345678901234567890}'));
});

test("a refused event changes neither the head nor the blocks", () => {
  const run = awaitingApproval();
  const before = [run.status(), run.blocks.size];
  assert.throws(() => run.input("Hurry."), { name: "ResealError", kind: "out_of_turn" });
  assert.throws(() => run.approve("2.0", { cents: "many" }), { kind: "arguments" });
  assert.throws(() => run.feed("cancel", 1), { kind: "stale" });
  assert.throws(() => run.feed({ dance: {} }), { kind: "request" });
  assert.throws(() => run.reply("Hello"), { kind: "event" });
  assert.throws(() => run.result("2.0", { paid: true }), TypeError);
  assert.deepEqual([run.status(), run.blocks.size], before);
  assert.equal(run.approve("2.0", { cents: 400 }).calls[0].arguments, '{"cents":400}');
});

test("the head stays when the store fails", (t) => {
  const run = awaitingApproval();
  t.mock.method(run.blocks, "set", () => assert.fail("disk full"), { times: 1 });
  assert.throws(() => run.approve("2.0"), /disk full/);
  assert.equal(run.status().step, 2);
  assert.deepEqual(states(run.approve("2.0")), { "2.0": "ready" });
});

test("an oversize result is sealed as a fact, without its bytes", () => {
  const run = reseal.start({ ...SHOP, limits: { result_bytes: 8 } });
  run.input("Count.");
  run.reply(calling(["stock"]));
  run.result("2.0", "far too many loaves");
  assert.match(lastMessage(run).content, /too large/);
  assert.ok(![...run.blocks.values()].some((bytes) => Buffer.from(bytes).includes("too many loaves")));
});

test("after a restart a released write is unknown, and keeps its key", () => {
  const run = awaitingApproval();
  const [{ key }] = run.approve("2.0").calls;
  const restart = () => reseal.restore(run.root, run.blocks, { id: run.id });
  assert.deepEqual([restart().step, restart().status().state], [3, "unknown"]);
  const [retried] = restart().resolve("2.0", "retry").calls;
  assert.deepEqual([retried.state, retried.key], ["ready", key]);
  for (const [outcome, told] of [
    [{ result: "paid" }, "paid"],
    [{ failed: "declined" }, "Error: declined"],
  ]) {
    const settled = restart();
    settled.resolve("2.0", outcome);
    assert.equal(settled.context().messages[3].content, told);
  }
});

test("a fork or an opened bundle gets a new id, and adopts a released write", async () => {
  const run = awaitingApproval();
  assert.equal((await reseal.open(run.export())).root, run.root);
  const [{ key }] = run.approve("2.0").calls;
  for (const copy of [reseal.restore(run.root, run.blocks), await reseal.open(run.export())]) {
    const { step, state, calls } = copy.status();
    assert.deepEqual([step, state], [4, "unknown"]);
    assert.notEqual(calls[0].key, key);
    assert.equal(reseal.read(copy.export()).steps[4].checkpoint.event, "adopt");
  }
});

test("usage halts a run at its budget, until a grant or a cancel", () => {
  const run = reseal.start({ ...SHOP, limits: { tokens_per_episode: 100 } });
  run.input("Count.");
  const { halt } = run.reply(calling(["stock"]), { usage: { prompt_tokens: 100, completion_tokens: 1 } });
  assert.deepEqual(halt, { budget: { limit: "tokens_per_episode", allowed: 100, found: 101 } });
  assert.equal(run.grant("tokens_per_episode", 50).state, "tools");
  assert.equal(run.cancel().state, "idle");
});

test("a reply that was cut off is corrected, and a repeated failure halts until resumed", () => {
  const run = reseal.start(SHOP);
  run.input("Count.");
  run.reply({ content: "There are" }, { finish_reason: "length" });
  assert.match(lastMessage(run).content, /cut off/);
  for (let attempt = 0; attempt < 2; attempt++) {
    run.result(run.reply(calling(["stock"])).calls[0].id, "no shelf", { error: true });
  }
  assert.equal(run.status().halt, "repeated_failure");
  assert.equal(run.resume().state, "model");
});

test("an erasable run salts its payloads, and the model sees no salt", () => {
  const [one, other] = [finished({ erasable: true }), finished({ erasable: true })];
  assert.notEqual(one.root, other.root);
  assert.deepEqual(one.put("four").slice(1), [20, 16]);
  assert.deepEqual(finished().put("four").slice(1), [4, 0]);
  assert.deepEqual(one.context(), finished().context());
});

test("define reports what it will not check, and refuses a bad agent", () => {
  const tools = [{ name: "fetch", parameters: { $ref: "other.json" } }];
  assert.match(reseal.define({ tools }).unchecked.join(), /fetch.*\$ref/);
  assert.throws(() => reseal.start({ tools: [...tools, ...tools] }), { kind: "definition" });
  assert.deepEqual(reseal.hello(), { rules: 2, tools: [] });
});

test("a reply that was cut off or filtered runs nothing", () => {
  const run = reseal.start({ mode: "auto", tools: [{ name: "pay" }] });
  run.input("Pay.");
  assert.throws(() => run.reply(calling(["pay"]), { finish_reason: "content_filter" }), { kind: "provider" });
  assert.deepEqual(run.reply(calling(["pay"]), { finish_reason: "MAX_TOKENS" }).calls, []);
  assert.equal(run.reply(calling(["pay"]), { finish_reason: "tool_calls" }).calls[0].state, "ready");
});
