import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { NO_CLI } from "./cli.js";
import { startNode } from "./durable/store.js";
import { readmeExample } from "./readme.js";
import { tempFolder } from "./shop.js";

const here = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const run = (cwd, command, ...words) => execFileSync(command, words, { cwd, encoding: "utf8", stdio: "pipe" });

const TYPED = `
import { Client, Reseal, Waiting, durable, replaying, step, type Status, type Verdict } from "reseal";
const reseal = await Reseal.load();
const run = reseal.start({ prompt: "Be brief.", limits: { corrections: 1 } });
export const status: Status = run.input("Hello");
export const verdict: Verdict = await reseal.verify(run.export());
// @ts-expect-error: there is no such mode.
reseal.start({ mode: "reckless" });
// @ts-expect-error: a size is no budget.
run.grant("memory_bytes", 1);

const pay = step("pay", async (cents: number) => \`paid \${cents}\`, { effect: "write" });
export const receipt: string = await durable("order-17", { ask: ["pay"] }, () => pay(500));
export const replayed: string = await replaying("order-17.car", () => pay(500));
export const stateOf = (error: unknown) => error instanceof Waiting && error.status.calls[0].state;
export const names: string[] = (await new Client().runs()).map(({ run }) => run);
const stored = await new Client().status("order-17");
export const folder: string | undefined = stored.folder;
export const diffs: (string | undefined)[] | undefined = stored.unrecorded_changes?.map(({ diff }) => diff);
const { event, workspace } = reseal.read(run.export()).steps[1].checkpoint;
export const trees = [workspace, typeof event === "object" && "input" in event && event.input.workspace];
// @ts-expect-error: a step keeps the types of its parameters.
pay("500");
// @ts-expect-error: there is no such effect.
durable("order-17", { effects: { pay: "reed" } }, () => {});
`;

test("the packed tarball installs, runs the README's examples and has types", async (t) => {
  // Packing a copy shows that it needs nothing that an earlier build left behind.
  const folder = tempFolder(t);
  const source = join(folder, "guest-abi/js");
  const guest = "../../host/guest/guest.wasm";
  for (const path of [
    "package.json",
    "tsconfig.json",
    "README.md",
    "src",
    guest,
    "../../LICENSE-MIT",
    "../../LICENSE-APACHE",
  ]) {
    cpSync(here(path), join(source, path), { recursive: true });
  }
  symlinkSync(here("node_modules"), join(source, "node_modules"));
  const tarball = run(source, "npm", "pack", "--silent").trim();

  const user = tempFolder(t);
  writeFileSync(join(user, "package.json"), '{"type": "module"}');
  run(user, "npm", "install", "--offline", "--no-audit", join(source, tarball));
  assert.ok(readFileSync(join(user, "node_modules/reseal/guest.wasm")).equals(readFileSync(here(guest))));

  writeFileSync(join(user, "example.js"), readmeExample("Reseal.load"));
  assert.equal(run(user, process.execPath, "example.js"), "There are 12 loaves.\ntrue\n");

  writeFileSync(join(user, "typed.ts"), TYPED);
  run(user, here("node_modules/.bin/tsc"), "--strict", "--noEmit", "--module", "nodenext", "typed.ts");

  await t.test("its steps are durable", { skip: NO_CLI }, async () => {
    writeFileSync(join(user, "steps.js"), readmeExample('step("pay"'));
    const { stdout, stderr } = await startNode(user, ["steps.js"]).ended;
    assert.equal(stdout, "Paying 500\nreceipt 1\nreceipt 1\nreceipt 1\n", stderr);
  });
});
