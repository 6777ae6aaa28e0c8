// Records outside loops through `reseal drive`, as a framework's adapter would.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { cliIn } from "./cli.js";
import { tempFolder } from "./shop.js";

const RUN = "order-17";

/** One run, in a store that lasts as long as the test. */
export class Recording {
  #folder;

  constructor(t) {
    this.#folder = tempFolder(t);
    this.cli = cliIn(this.#folder);
  }

  #drive(lines) {
    const input = lines.map((line) => `${JSON.stringify(line)}\n`).join("");
    const env = { ...process.env, RESEAL_STORE: "store", RESEAL_MODE: undefined };
    const options = { cwd: this.#folder, env, input, encoding: "utf8" };
    const { status, stdout, stderr } = spawnSync(process.env.RESEAL_BIN, ["drive"], options);
    assert.equal(status, 0, stderr);
    const answers = stdout
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line));
    for (const answer of answers) assert.equal(answer.error, undefined);
    return answers;
  }

  /** Runs one execution of the program, with the options of `open`. It gives the outcome of the last line. */
  execute(options, lines) {
    const sent = [{ op: "open", run: RUN, ...options }, ...lines.map((line) => ({ ...line, session: 1 }))];
    return this.#drive(sent).at(-1).outcome;
  }

  /** Sends a person's decision, such as `approve`. */
  decide(op, fields) {
    this.#drive([{ op, run: RUN, ...fields }]);
  }

  erase(text) {
    this.cli("erase", RUN, "--matching", text, "--yes");
  }

  /** The bundle up to a step, or up to the head. */
  export(step) {
    const file = join(this.#folder, "exported.car");
    this.cli("export", step === undefined ? RUN : `${RUN}@${step}`, "-o", file);
    return readFileSync(file);
  }
}

/** A finished run: 1 reply, 2 call, 3 approve, 4 launch, 5 result, 6 reply and 7 end. */
export function paidByProgram(t) {
  const options = { ask: ["pay"], effects: { stock: "read" }, erasable: true };
  const question = { role: "user", content: "Settle up with the baker at 12 Mill Lane." };
  const request = { op: "request", messages: [question], fields: { model: "m" } };
  const calls = [{ id: "c1", name: "pay", arguments: '{"cents":500}' }];
  const reply = { op: "seal_reply", ticket: 1, value: "first", input: question.content, calls };
  const payment = { op: "call", name: "pay", arguments: { cents: 500 }, provider_id: "c1" };

  const recording = new Recording(t);
  assert.equal(recording.execute(options, [request, reply, payment]), "waiting");
  recording.decide("approve", { call: "2.0" });
  recording.execute(options, [
    request,
    payment,
    { op: "seal_result", call: "2.0", value: "receipt 8841" },
    { ...request, messages: [question, { role: "tool", content: "receipt 8841" }] },
    { op: "seal_reply", ticket: 1, value: "second", text: "All settled." },
    { op: "close", completed: true },
  ]);
  return recording;
}
