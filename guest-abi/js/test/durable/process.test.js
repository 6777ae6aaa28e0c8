// The lifetime of the `reseal drive` child, as whole programs see it.

import assert from "node:assert/strict";
import { subscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { step } from "reseal";
import { RUN, isRunning, newStore, startNode, storeTest, until } from "./store.js";

const PRELUDE = `
import { subscribe } from "node:diagnostics_channel";
import { Client, durable, replaying, step } from ${JSON.stringify(import.meta.resolve("reseal"))};
const children = [];
subscribe("child_process", ({ process }) => children.push(process));
`;

function startProgram(folder, source, env, options) {
  writeFileSync(join(folder, "program.mjs"), PRELUDE + source);
  return startNode(folder, ["program.mjs"], env, options);
}

async function outputOf({ ended }) {
  const { status, stdout, stderr } = await ended;
  assert.equal(status, 0, stderr);
  return stdout.trim();
}

test("with no binary, importing works and durable says how to get one", async (t) => {
  const source = `await durable("r", () => {}).catch((error) => console.log(children.length, error.kind));`;
  assert.equal(await outputOf(startProgram(newStore(t).folder, source, { RESEAL_BIN: undefined })), "0 no_binary");
});

test("a binary that fails or prints nonsense gives an error with its words", async (t) => {
  const { folder } = newStore(t);
  const RESEAL_BIN = join(folder, "broken");
  const source = `await durable("r", () => {}).catch((error) => console.log(error.kind, error.message));`;
  for (const [script, expected] of [
    ["echo no such command >&2; exit 2", /^drive .*status 2 \(no such command\)/],
    ["echo hello; read line", /^drive .*unexpected answer \(hello\)/],
    [`read line; echo '{"id": 1, "error": {"kind": "request", "message": "unknown variant \`open\`"}}'`, /too old/],
  ]) {
    writeFileSync(RESEAL_BIN, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    assert.match(await outputOf(startProgram(folder, source, { RESEAL_BIN })), expected);
  }
});

storeTest("runs share one child, which closes its store before Node exits", async ({ folder }) => {
  const source = `
    await Promise.all(["a", "b"].map((name) => durable(name, step("pay", () => 1))));
    await new Client().runs();
    // The child would also end after being idle for a while, but then Node would not have run out of work first.
    process.prependOnceListener("beforeExit", () => console.log(children[0].stdin.writableEnded));
    process.on("exit", () => console.log(children.length, children[0].exitCode));`;
  assert.equal(await outputOf(startProgram(folder, source)), "false\n1 0");
});

storeTest("the child ends when its parent is killed", async ({ folder, openCalls }) => {
  const source = `
    setInterval(() => {}, 1000);
    await durable("r", step("pay", () => new Promise(() => console.log(children[0].pid))));`;
  const { child, output, ended } = startProgram(folder, source);
  await once(child.stdout, "data");
  const pid = output.stdout.trim();
  assert.ok(isRunning(pid));
  child.kill("SIGKILL");
  await ended;
  await until(() => !isRunning(pid));
  assert.deepEqual(openCalls(), ["pay: unknown"]);
});

storeTest("the child survives Ctrl-C, so a program that handles it can finish", async ({ folder }) => {
  const source = `
    const alive = setInterval(() => {}, 1000);
    const pay = step("pay", () => new Promise((resolve) => {
      process.on("SIGINT", () => resolve("paid"));
      console.log("started");
    }));
    console.log(await durable("r", pay), children.length);
    clearInterval(alive);`;
  const program = startProgram(folder, source, {}, { detached: true });
  await once(program.child.stdout, "data");
  // A terminal signals the whole process group.
  process.kill(-program.child.pid, "SIGINT");
  assert.equal(await outputOf(program), "started\npaid 1");
});

storeTest("worker threads run blocks", async ({ folder }) => {
  const source = `
    import { Worker, isMainThread } from "node:worker_threads";
    import { once } from "node:events";
    const pay = step("pay", () => (isMainThread ? "main" : "worker"));
    if (isMainThread) await once(new Worker(new URL(import.meta.url)), "exit");
    const payer = await durable("r", pay);
    if (isMainThread) console.log(payer);`;
  assert.equal(await outputOf(startProgram(folder, source)), "worker");
});

storeTest("a bundle's path follows the program's working folder", async ({ folder }) => {
  mkdirSync(join(folder, "inner"));
  const source = `
    const pay = step("pay", () => process.cwd().endsWith("inner"));
    await durable("r", pay);
    process.chdir("inner");
    await new Client().export("r", "r.car");
    console.log(await replaying("r.car", pay), children.length);`;
  const program = startProgram(folder, source, { RESEAL_STORE: join(folder, "store") });
  assert.equal(await outputOf(program), "false 1");
});

storeTest("a child that died while it was idle is replaced", async ({ folder }) => {
  const source = `
    await durable("a", () => {});
    children[0].kill("SIGKILL");
    console.log(await durable("b", step("pay", () => "paid")), children.length);`;
  assert.equal(await outputOf(startProgram(folder, source)), "paid 2");
});

storeTest("a store that is deleted between blocks is made again", async ({ durable, store }) => {
  let payments = 0;
  const pay = step("pay", () => ++payments);
  await durable(pay);
  rmSync(store, { recursive: true });
  assert.deepEqual([await durable(pay), existsSync(store)], [2, true]);
});

storeTest("a store that another program has replaced is read again", async ({ client, durable, folder, store }) => {
  await durable(() => {});
  rmSync(store, { recursive: true });
  await outputOf(startProgram(folder, `await durable("other", () => {});`));
  const names = (await client.runs()).map(({ run }) => run);
  assert.deepEqual(names, ["other"]);
});

storeTest("RESEAL_MODE is read when each block opens", async ({ folder }) => {
  const source = `
    const pay = step("pay", () => "paid");
    console.log(await durable("a", pay).catch((error) => error.name));
    delete process.env.RESEAL_MODE;
    console.log(await durable("b", pay));`;
  assert.equal(await outputOf(startProgram(folder, source, { RESEAL_MODE: "task" })), "Waiting\npaid");
});

storeTest("if the child dies during a write, a new one saves the result", async (shop) => {
  let drive;
  subscribe("child_process", ({ process }) => (drive = process));
  let payments = 0;
  const pay = step("pay", () => {
    payments += 1;
    drive.kill("SIGKILL");
    return { receipt: "17", at: new Date(0) };
  });
  await assert.rejects(shop.durable(pay), { kind: "drive", message: /SIGKILL.*run the block again/ });
  assert.deepEqual(await shop.durable(pay), { receipt: "17", at: new Date(0) });
  assert.deepEqual([payments, (await shop.client.status(RUN)).state], [1, "finished"]);
  shop.assertVerifies();
});

test("saving a result without its session waits for the run's lock", async (t) => {
  const { folder } = newStore(t);
  const RESEAL_BIN = join(folder, "scripted");
  // The first child dies while the call is live. The second finds the run locked once.
  const script = `#!/bin/sh
    if mkdir first; then
      read line; echo '{"id": 1, "outcome": "opened", "session": 1}'
      read line; echo '{"id": 2, "outcome": "live", "call": "1.0", "key": "k"}'
    else
      read line; echo '{"id": 1, "error": {"kind": "busy", "message": "locked"}}'
      read line && echo "$line" > saved; echo '{"id": 2}'
    fi`;
  writeFileSync(RESEAL_BIN, script, { mode: 0o755 });
  await outputOf(startProgram(folder, `await durable("r", step("pay", () => 17)).catch(() => {});`, { RESEAL_BIN }));
  assert.equal(JSON.parse(readFileSync(join(folder, "saved"), "utf8")).content, "17");
});

storeTest("Node waits for a child that was retired just before the program ended", async ({ folder }) => {
  const RESEAL_BIN = join(folder, "slow-to-close");
  writeFileSync(RESEAL_BIN, `#!/bin/sh\n"${process.env.RESEAL_BIN}" "$@"\n/bin/sleep 0.5\n`, { mode: 0o755 });
  const source = `
    import { mock } from "node:test";
    mock.timers.enable({ apis: ["setTimeout"] });
    await durable("r", () => {});
    mock.timers.runAll();
    mock.timers.reset();
    console.log(children[0].stdin.writableEnded);
    process.on("exit", () => console.log(children[0].exitCode));`;
  assert.equal(await outputOf(startProgram(folder, source, { RESEAL_BIN })), "true\n0");
});
