// The bundles that release 2 wrote get the verdicts that its command gave them.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { decompress } from "fzstd";
import { reseal } from "./shop.js";

const folder = new URL("../../../vectors/format-2/", import.meta.url);
const readText = (file) => readFileSync(new URL(file, folder), "utf8");
const signers = readText("agents/allowed_signers");
// The package checks no timestamp, so it cannot give the verdict of a command that fails for lack of one.
const rows = readText("bundles.jsonl")
  .trimEnd()
  .split("\n")
  .map((line) => JSON.parse(line))
  .filter(({ command, prints }) => command.startsWith("verify ") && prints.timestamped !== false);

test("every bundle of format 2 has a verdict", () => {
  const files = new Set(rows.map(({ command }) => command.split(" ")[1]));
  assert.deepEqual(files, new Set(readdirSync(new URL("bundles/", folder))));
});

for (const { command, prints } of rows) {
  test(`${command} gets the released verdict`, async () => {
    const [, file, ...flags] = command.split(" ");
    const bytes = readFileSync(new URL(`bundles/${file}`, folder));
    const verdict = await reseal.verify(file.endsWith(".zst") ? decompress(bytes) : bytes, {
      allowErased: flags.includes("--allow-erased"),
      signers: flags.includes("--signers") ? signers : undefined,
      approvers: flags.includes("--approvers") ? signers : undefined,
    });
    for (const key of ["ok", "root", "steps", "intact", "replayed", "signed", "approved"])
      assert.equal(verdict[key], prints[key], key);
  });
}
