// Runs vectors/ as its README says, on the package's own session and splicing.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { fromBase64 } from "../src/bytes.js";
import { splice } from "../src/context.js";
import { Session, compile, decodeBlocks } from "../src/guest.js";
import { Reader } from "../src/reader.js";

const folder = new URL("../../../vectors/", import.meta.url);
export const read = (name) => JSON.parse(readFileSync(new URL(name, folder), "utf8"));
export const module = await compile(readFileSync(new URL("../guest.wasm", import.meta.url)));
const topics = readdirSync(folder).filter((name) => name.endsWith(".json") && name !== "blocks.json");
const byTopic = (entriesOf) =>
  topics.flatMap((file) => entriesOf(file).map(([name, value]) => [`${file.replace(".json", "")}/${name}`, value]));
export const roots = Object.fromEntries(byTopic((file) => Object.entries(read(`roots/${file}`))));
export const cases = byTopic((file) => read(file).map((vector) => [vector.name, vector]));

/** The error kind of an op, or undefined when it works. */
export function refusal(op) {
  try {
    op();
  } catch (error) {
    if (!error.kind) throw error;
    return error.kind;
  }
}

export class Case {
  blocks = new Map();
  head;

  constructor(session = new Session(module)) {
    this.session = session;
    this.reader = new Reader(session, this.blocks, []);
  }

  ask(op, fields) {
    const answer = this.session.ask(op, fields, this.blocks);
    for (const [cid, bytes] of decodeBlocks(answer?.blocks ?? [])) this.blocks.set(cid, bytes);
    if (op === "start" || op === "feed") this.head = answer.root;
    return answer;
  }

  fill(value) {
    if (value === null || typeof value !== "object") return value;
    if (Array.isArray(value)) return value.map((item) => this.fill(item));
    if ("$spec" in value) return this.ask("define", value.$spec).definition;
    const content = "$json" in value ? JSON.stringify(value.$json) : value.$text;
    if (content !== undefined) return this.session.put(content, this.blocks, value.$salt && fromBase64(value.$salt));
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, this.fill(item)]));
  }

  partText(part) {
    if (!part.attachment) return splice(this.reader, [part]);
    const { media_type: mediaType, name } = part.attachment;
    return `<${mediaType} ${name ? Buffer.from(this.reader.content(name)).toString() : ""}>`;
  }

  splicedPlan() {
    const { tools, entries } = this.ask("context", { root: this.head });
    const entryText = ({ system, user, result, assistant, observed }) => {
      const message = assistant?.message ?? observed;
      if (message) return Buffer.from(this.reader.content(message)).toString();
      return (system ?? user ?? result.content).map((part) => this.partText(part)).join("");
    };
    return [...tools.map((part) => splice(this.reader, [part])), ...entries.map(entryText)].join("\n");
  }

  step({ event, step = this.reader.checkpoint(this.head).step, refused, ...expected }) {
    assert.equal(
      refusal(() => this.ask("feed", { step, event: this.fill(event) })),
      refused,
    );
    const status = () => this.ask("status", { run_id: "vector" });
    const found = {
      state: () => status().state,
      reason: ({ halt } = status()) => halt?.budget?.limit ?? halt?.unmetered ?? halt,
      text: () => status().text,
      calls: () => Object.fromEntries(status().calls.map(({ id, state }) => [id, state])),
      notes: () => (this.reader.checkpoint(this.head).emitted ?? []).map(({ code }) => code),
      memory: () => this.reader.memory(this.head),
      context: () => expected.context.filter((text) => this.splicedPlan().includes(text)),
      context_lacks: () => expected.context_lacks.filter((text) => !this.splicedPlan().includes(text)),
    };
    for (const [key, value] of Object.entries(expected)) assert.deepEqual({ [key]: found[key]() }, { [key]: value });
    return this.head;
  }

  /** Runs a case, and returns its roots. */
  run({ spec, refused, unchecked, steps = [], bindings = [], restored }) {
    let defined;
    assert.equal(
      refusal(() => (defined = this.ask("define", spec))),
      refused,
    );
    if (refused) return [];
    if (unchecked?.length === 0) assert.deepEqual(defined.unchecked, []);
    for (const text of unchecked ?? [])
      assert.ok(
        defined.unchecked.some((report) => report.includes(text)),
        text,
      );
    for (const binding of bindings) this.bind(defined.definition, binding);
    const roots = [this.ask("start", defined.definition).root, ...steps.map((step) => this.step(step))];
    if (restored) this.restore(restored);
    return roots;
  }

  bind(definition, { tools, refused, says = [] }) {
    const bind = () => this.ask("bind", { definition, tools });
    if (refused)
      assert.throws(bind, ({ kind, message }) => kind === refused && says.every((it) => message.includes(it)));
    else bind();
  }

  restore(expected) {
    const fresh = new Session(module);
    fresh.ask("restore", this.head, this.blocks);
    const status = fresh.ask("status", { run_id: "vector" }, this.blocks);
    status.calls = Object.fromEntries(status.calls.map(({ id, state }) => [id, state]));
    assert.deepEqual({ ...status, ...expected }, status);
  }
}
