// A store of its own for each test of durable runs.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, Reseal, durable, replaying } from "reseal";
import { NO_CLI, cliIn } from "../cli.js";

// The developer's own mode must not change what the tests see.
delete process.env.RESEAL_MODE;

/** The name of the run that `durable` below uses. */
export const RUN = "order-17";

/** Whether an entry of `reseal log --json` is a reply from the model. */
export const isReply = ({ kind }) => kind === "reply";

/** Declares a test that needs the command. Its body gets what `newStore` gives. */
export function storeTest(name, body) {
  test(name, { skip: NO_CLI }, (t) => body(newStore(t), t));
}

/** Deletes a folder. It tries again if the child of a killed program is still closing a store there. */
export const remove = (folder) => rm(folder, { recursive: true, force: true, maxRetries: 10 });

/** An empty folder with a store in it, and the API and the command bound to that store. */
export function newStore(t) {
  const folder = mkdtempSync(join(tmpdir(), "reseal-js-"));
  t.after(() => remove(folder));
  const store = join(folder, "store");
  const cli = cliIn(folder);
  return {
    folder,
    store,
    cli,
    client: new Client({ store }),
    durable: (block, options) => durable(RUN, { store, ...options }, block),
    replaying: (block, options) => replaying(RUN, { store, ...options }, block),
    /** The name and the state of each call that has no result. */
    openCalls: () => cli("runs")[0].calls.map(({ name, state }) => `${name}: ${state}`),
    sealedReplies: () => cli("log", RUN).filter(isReply).length,
    assertVerifies: () => assert.equal(cli("verify", RUN).ok, true),
    /** The bytes of an exported bundle's blocks, as text to search. */
    async storedText() {
      cli("export", RUN, "-o", "stored.car");
      const { blocks } = (await Reseal.load()).read(readFileSync(join(folder, "stored.car")));
      return [...blocks.keys()].map((cid) => Buffer.from(blocks.get(cid)).toString()).join("\n");
    },
  };
}

/** The error that a promise rejects with, which must be of the given class. */
export async function rejection(promise, ErrorClass = Error) {
  const error = await promise.then(
    (value) => assert.fail(`expected ${ErrorClass.name}, but got the value ${value}`),
    (error) => error,
  );
  if (!(error instanceof ErrorClass)) throw error;
  return error;
}

/** A promise and the function that resolves it. */
export function latch() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

/** Waits until a condition holds. */
export async function until(condition) {
  while (!(await condition())) await sleep(10);
}

/** A process that has ended but has not been reaped is in state Z. */
export function isRunning(pid) {
  const { stdout, error } = spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" });
  assert.ifError(error);
  return /^\s*[^Z\s]/.test(stdout);
}

/** Starts Node with only the given variables, so that no key or setting of the developer's reaches it. */
export function startNode(folder, words, env = {}, options = {}) {
  // With an empty cache, each `reseal drive` would spend seconds compiling the guest.
  const { RESEAL_BIN, XDG_CACHE_HOME = join(homedir(), ".cache") } = process.env;
  const child = spawn(process.execPath, words, {
    cwd: folder,
    env: { HOME: folder, XDG_CACHE_HOME, RESEAL_BIN, RESEAL_STORE: "store", ...env },
    ...options,
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].on("data", (text) => (output[name] += text));
  const ended = once(child, "close").then(([status, signal]) => ({ status, signal, ...output }));
  return { child, output, ended };
}
