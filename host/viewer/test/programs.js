// The outside loops that the tests look at. `reseal drive` records each one.

import assert from "node:assert/strict";
import { Recording } from "../../../guest-abi/js/test/outside.js";

export const user = (content) => ({ role: "user", content });
export const request = (messages, rest) => ({ op: "request", messages, fields: { model: "m" }, ...rest });
export const reply = (ticket, rest) => ({ op: "seal_reply", ticket, value: { id: `reply-${ticket}` }, ...rest });
export const call = (name, given, rest) => ({ op: "call", name, arguments: given, ...rest });
export const result = (id, value, rest) => ({ op: "seal_result", call: id, value, ...rest });
export const END = { op: "close", completed: true };

const asking = (id, name, given) => ({ id, name, arguments: JSON.stringify(given) });

/** An order, with a tool that runs another agent, an edited approval, a denial and an interrupted write. */
export function order(t) {
  const options = { ask: ["pay"], effects: { stock: "read", buyer: "read" } };
  const recording = new Recording(t);
  const opening = [{ role: "system", content: "You look after the shop." }, user("Restock, and pay the suppliers.")];
  const fields = { model: "m", tools: ["buyer", "pay", "mail"] };
  const payments = [asking("p1", "pay", { cents: 500 }), asking("p2", "pay", { cents: 90_000 })];
  const history = [...opening, { role: "assistant", content: "Asking." }, { role: "tool", content: "Buy 8 loaves." }];

  const first = request(opening, { fields });
  const delegation = call("buyer", { goods: "bread" }, { provider_id: "b1" });
  const second = request(history, { fields });
  const baker = call("pay", { cents: 500 }, { provider_id: "p1" });
  const miller = call("pay", { cents: 90_000 }, { provider_id: "p2" });
  const mail = call("mail", { to: "baker" });
  const paused = recording.execute(options, [
    first,
    reply(1, {
      input: opening[1].content,
      thinking: "The buyer knows the shelves.",
      calls: [asking("b1", "buyer", { goods: "bread" })],
      usage: { input: 410, output: 62 },
    }),
    delegation,
    request([user("How much bread?")], { parent: "2.0" }),
    reply(2, { input: "How much bread?", calls: [asking("s1", "stock", {})] }),
    call("stock", {}, { provider_id: "s1", parent: "2.0" }),
    result("4.0", "12 loaves"),
    result("2.0", "Buy 8 loaves."),
    second,
    reply(3, { text: "I will pay both.", calls: payments, usage: { input: 520, output: 31 } }),
    baker,
    miller,
  ]);
  assert.equal(paused, "waiting");
  recording.decide("approve", { call: "8.0", arguments: '{"cents":450}' });
  recording.decide("deny", { call: "9.0", reason: "That is far too much for flour." });

  const sealed = [first, delegation, second, baker];
  // The program stops while `mail` is running.
  assert.equal(recording.execute(options, [...sealed, result("8.0", "receipt 8841"), miller, mail]), "live");
  recording.decide("resolve", { call: "14.0", result: "It is in the outbox." });
  const last = request([...history, { role: "tool", content: "Paid." }], { fields: { ...fields, model: "larger" } });
  recording.execute(options, [...sealed, miller, mail, last, reply(1, { text: "The baker is paid." }), END]);
  return recording;
}

/** An outside loop with one text in every place that takes text. */
export function programSaying(t, text) {
  const name = `t${text.replace(/\p{Cc}/gu, "").slice(0, 80)}`;
  const inner = `${name}!`;
  const options = { ask: [inner], effects: { [name]: "read" } };
  const recording = new Recording(t);
  const first = request([user(text)], { fields: { [text]: text } });
  const outer = call(name, { [text]: text }, { provider_id: text });
  const gated = call(inner, text, { parent: "2.0" });
  const said = { value: text, input: text, text, thinking: text, calls: [{ id: text, name, arguments: text }] };
  assert.equal(recording.execute(options, [first, reply(1, said), outer, gated]), "waiting");
  recording.decide("deny", { call: "3.0", reason: text });
  recording.execute(options, [first, outer, gated, result("2.0", text), END]);
  return recording;
}
