import assert from "node:assert/strict";
import { mkdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "../src/node.js";
import { NO_CLI, cliIn } from "./cli.js";
import { calling, edited, reseal, tempFolder } from "./shop.js";

// The tool dies after its write, which leaves its call unknown.
const AGENT = `
mode = "auto"
workspace = { folder = "repo", snapshots = true }
model = { provider = "script", script = "replies.jsonl" }

[[tools]]
name = "restock"
description = "Add to the stock."
command = ["sh", "-c", "echo rolls >> \\"$0\\"; kill -9 $$", "STOCK"]
`;

test("a run with snapshots reports its unrecorded changes, and its bundle verifies", { skip: NO_CLI }, async (t) => {
  const folder = realpathSync(tempFolder(t));
  const cli = cliIn(folder);
  const stock = join(folder, "repo/stock.txt");
  mkdirSync(join(folder, "repo"));
  writeFileSync(stock, "twelve loaves\n");
  writeFileSync(join(folder, "agent.toml"), AGENT.replace("STOCK", stock));
  const replies = [calling(["restock"]), { role: "assistant", content: "Done." }];
  writeFileSync(join(folder, "replies.jsonl"), replies.map((reply) => `${JSON.stringify(reply)}\n`).join(""));
  cli.exiting(3)("run", "agent.toml", "Restock.", "--name", "shop");

  const status = await new Client({ store: join(folder, "store") }).status("shop");
  assert.equal(status.folder, join(folder, "repo"));
  const diff = "@@ -1 +1,2 @@\n twelve loaves\n+rolls\n";
  assert.deepEqual(status.unrecorded_changes, [{ path: "stock.txt", change: "changed", diff }]);

  cli("resolve", "shop", "2.0", "--result", "Restocked.");
  cli("export", "shop", "-o", "shop.car");
  const bytes = readFileSync(join(folder, "shop.car"));
  assert.deepEqual((await reseal.verify(bytes)).problems, []);
  const [, input, , resolved, answer] = reseal.read(bytes).steps.map(({ checkpoint }) => checkpoint);
  assert.notEqual(input.event.input.workspace, resolved.event.resolve.workspace);
  assert.equal(answer.workspace, resolved.event.resolve.workspace);

  const lacking = edited(bytes, (car) => car.drop(car.holding("twelve loaves").cid));
  assert.equal((await reseal.verify(lacking)).intact, false);
});
