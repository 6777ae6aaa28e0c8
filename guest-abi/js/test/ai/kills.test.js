// Kills the example at random moments. To repeat a test's choices, set SEED to the seed that it printed.

import assert from "node:assert/strict";
import { createHash, randomInt } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { buildSync } from "esbuild";
import { RUN, isReply, isRunning, remove, startNode, storeTest, until } from "../durable/store.js";
import { installExample, modelVariables, payments } from "./example.js";
import { startMockModel } from "./mock-model.js";

const KILLS = 100;
/** The test continues past `KILLS` until every stage has had a kill, but fails if that takes this many. */
const KILLS_MAX = 400;
/** A kill follows one of the program's first few reports of progress, after a short delay. */
const REPORTS_MAX = 6;
const DELAY_MS_MAX = 8;

const SUPPLIERS = ["baker", "miller"];
const REPLIES = [
  { calls: [["stock"]] },
  { calls: SUPPLIERS.map((supplier) => ["pay", { supplier, cents: 600 }]) },
  { text: "Both are paid." },
];
const EXPECTED_PAYMENTS = SUPPLIERS.map((supplier) => `${supplier} 600`);

/** Where in the run a kill can land. */
const STAGES = [
  "before the first reply",
  "before the second reply",
  "before the payments",
  "between a payment and its result",
  "before the last reply",
  "after the last reply",
];

/** The index in `REPLIES` of the reply that a request asks for. */
const turnOf = ({ results }) => Math.min(results.length, REPLIES.length - 1);

/** Gives a function that returns the next whole number below its argument. */
function seededRandom(seed) {
  let count = 0;
  return (bound) => createHash("sha256").update(`${seed} ${count++}`).digest().readUInt32BE() % bound;
}

/** Bundles the example into one file, which starts several times faster. */
function bundleExample(folder) {
  installExample(folder);
  // Some of the SDK's dependencies are CommonJS modules.
  const js = 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);';
  const files = { absWorkingDir: folder, entryPoints: ["durable.js"], outfile: "bundled.js" };
  buildSync({ ...files, bundle: true, platform: "node", format: "esm", banner: { js } });
}

/** Runs the example until it ends or is killed. Half of the kills also take its `reseal drive`, as a power cut would. */
async function execute(folder, mock, random) {
  const words = ["--import", import.meta.resolve("./report-progress.js"), "bundled.js"];
  const { child, ended } = startNode(folder, words, modelVariables(mock), { stdio: ["ignore", "pipe", "pipe", "ipc"] });
  const [fatalReport, delay, killsDrive] = [random(REPORTS_MAX), random(DELAY_MS_MAX), random(2) === 0];
  let reports = 0;
  let drivePid;
  child.on("message", async (message) => {
    drivePid = message.drivePid;
    if (reports++ !== fatalReport) return;
    if (delay > 0) await sleep(delay);
    if (child.kill("SIGKILL") && killsDrive) killIfRunning(drivePid);
  });
  const outcome = await ended;
  await until(() => drivePid === undefined || !isRunning(drivePid));
  return outcome;
}

function killIfRunning(pid) {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

/** The line that a call writes to payments.txt. */
function paymentOf(call) {
  const { supplier, cents } = JSON.parse(call.arguments);
  return `${supplier} ${cents}`;
}

/** Does what a person would for a run that waits: approves each payment, and looks up each unknown one. */
async function decide({ client, folder }) {
  const { calls } = await client.status(RUN);
  assert.notDeepEqual(calls, [], "the program waits, but there is nothing to decide");
  for (const call of calls) {
    if (call.state === "approval") await client.approve(RUN, { call: call.id });
    if (call.state === "unknown") {
      const wasPaid = payments(folder).includes(paymentOf(call));
      await client.resolve(RUN, { call: call.id, ...(wasPaid ? { result: "Paid." } : { retry: true }) });
    }
  }
}

async function stageOf({ client, folder }, sealedReplies) {
  if (sealedReplies < 2) return STAGES[sealedReplies];
  if (sealedReplies === REPLIES.length) return "after the last reply";
  const paid = payments(folder);
  const unknown = (await client.status(RUN)).calls.filter(({ state }) => state === "unknown");
  if (unknown.some((call) => paid.includes(paymentOf(call)))) return "between a payment and its result";
  return paid.length === EXPECTED_PAYMENTS.length ? "before the last reply" : "before the payments";
}

/** Takes one run from an empty store to its end, and gives the stage of each kill. */
async function finishRun(shop, mock, random) {
  const stages = [];
  let sealedReplies = 0;
  for (;;) {
    mock.requests.length = 0;
    const { status, signal, stdout, stderr } = await execute(shop.folder, mock, random);

    const paid = payments(shop.folder);
    assert.deepEqual(paid, [...new Set(paid)], "a payment was repeated");
    const turns = mock.requests.map(turnOf);
    assert.ok(Math.min(...turns) >= sealedReplies, "a sealed reply was asked for again");
    // The program asks for a reply only when it has acted on all of the earlier ones.
    const repliesActedOn = Math.max(sealedReplies, ...turns);
    sealedReplies = shop.cli("log", RUN).filter(isReply).length;
    assert.ok(sealedReplies >= repliesActedOn, "a reply was lost");

    if (signal === "SIGKILL") {
      stages.push(await stageOf(shop, sealedReplies));
    } else if (status === 0) {
      assert.deepEqual([stdout, paid.toSorted()], ["Both are paid.\n", EXPECTED_PAYMENTS]);
      assert.equal(sealedReplies, REPLIES.length);
      shop.assertVerifies();
      return stages;
    } else {
      // Nobody decides until the program says so, which leaves it every chance to repeat an unknown write.
      assert.match(stderr, /^Waiting: /m);
      await decide(shop);
    }
  }
}

storeTest(`${KILLS} SIGKILLs repeat no payment and lose no sealed reply`, async (shop, t) => {
  const seed = process.env.SEED ?? randomInt(2 ** 32);
  console.log(`SEED=${seed}`);
  const random = seededRandom(seed);
  bundleExample(shop.folder);
  const mock = await startMockModel(t, (request) => REPLIES[turnOf(request)]);

  const kills = [];
  let runs = 0;
  const missedStages = () => STAGES.filter((stage) => !kills.includes(stage));
  while (kills.length < KILLS || missedStages().length > 0) {
    assert.ok(Math.max(kills.length, runs) < KILLS_MAX, `no kill landed ${missedStages().join(", or ")}`);
    await remove(shop.store);
    rmSync(join(shop.folder, "payments.txt"), { force: true });
    kills.push(...(await finishRun(shop, mock, random)));
    runs += 1;
  }
  const counts = STAGES.map((stage) => `${kills.filter((it) => it === stage).length} ${stage}`);
  t.diagnostic(`${kills.length} kills in ${runs} runs: ${counts.join(", ")}`);
});
