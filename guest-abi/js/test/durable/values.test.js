import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { Denied, Unstorable } from "reseal";
import { decode, encode } from "../../src/durable/values.js";

/** Takes a value through UTF-8 JSON, as the store does. */
const roundTrip = (value) => decode(JSON.parse(Buffer.from(JSON.stringify(encode(value, "it"))).toString()));

test("plain JSON is stored as itself", () => {
  const value = { text: "é😀\u2028", list: [1, 2.5, 1e21, null, true], nested: { type: "Date", value: "" } };
  assert.deepEqual(encode(value, "it"), value);
  assert.deepEqual(roundTrip(value), value);
});

test("every supported type comes back equal", () => {
  const shared = { n: 1 };
  for (const value of [
    undefined,
    { absent: undefined },
    [undefined],
    new Date(0),
    -(2n ** 80n),
    NaN,
    Infinity,
    -Infinity,
    -0,
    new Map([[{ key: 1n }, new Set([new Date(5), undefined])]]),
    new Uint8Array([0, 255, 7]).subarray(1),
    Buffer.from("bytes"),
    new URL("https://example.com/a?b#c"),
    "😀".slice(0, 1),
    { ["😀".slice(1)]: 1 },
    Object.assign(Object.create(null), { a: 1 }),
    [shared, shared],
  ]) {
    assert.deepEqual(roundTrip(value), value);
  }
  assert.ok(Number.isNaN(roundTrip(new Date(NaN)).getTime()));
});

test("data that looks like a tagged value stays data", () => {
  for (const value of [{ $reseal: "Date", value: "2020-01-01" }, { $reseal: { $reseal: "undefined" } }]) {
    assert.deepEqual(roundTrip(value), value);
  }
});

test("__proto__ and constructor are ordinary keys", () => {
  for (const text of ['{"__proto__": {"admin": true}}', '{"__proto__": {}, "$reseal": 1}', '{"constructor": 1}']) {
    const copy = roundTrip(JSON.parse(text));
    assert.deepEqual(Object.entries(copy), Object.entries(JSON.parse(text)));
    assert.equal(Object.getPrototypeOf(copy), Object.prototype);
  }
});

test("values from another realm are accepted", () => {
  const value = runInNewContext("({ list: [new Date(0)], error: new TypeError('no') })");
  assert.deepEqual(roundTrip(value), { list: [new Date(0)], error: new TypeError("no") });
});

test("an error keeps its name, message, code and text, and nothing else", () => {
  class BankError extends Error {
    name = "BankError";
    code = 402;
    headers = { authorization: "secret" };
    toString = () => "the bank said no";
  }
  const copy = roundTrip(new BankError("declined"));
  assert.deepEqual([copy.name, copy.message, copy.code], ["BankError", "declined", 402]);
  assert.equal(String(copy), "the bank said no");
  assert.equal(copy.headers, undefined);
  assert.ok(roundTrip(new RangeError("far")) instanceof RangeError);
  assert.ok(roundTrip(new Denied("no")) instanceof Denied);
});

test("a value that would not come back equal is refused, with its place", () => {
  class Receipt {}
  class Rows extends Array {}
  const cycle = { list: [] };
  cycle.list.push(cycle);
  const unreadable = Object.defineProperty({}, "a", { enumerable: true, get: () => assert.fail("no access") });
  for (const [value, reason] of [
    [{ a: [() => {}] }, "value.a[0] is a function"],
    [Symbol("s"), "value is a symbol"],
    [cycle, "value.list[0] is a circular reference"],
    [{ receipt: new Receipt() }, "value.receipt is an instance of Receipt"],
    [new Rows(), "an instance of Rows"],
    [new Float32Array(1), "an instance of Float32Array"],
    [Promise.resolve(), "an instance of Promise"],
    [Object.create({ inherited: 1 }), "an instance of an unnamed class"],
    [Object.assign(new Map(), { extra: 1 }), "an instance of Map"],
    [new Array(2), "holes"],
    ["a".match(/a/), "named properties"],
    [{ [Symbol("s")]: 1 }, "a symbol as a key"],
    [unreadable, "no access"],
  ]) {
    const isRefusal = (error) => error instanceof Unstorable && error.message.includes(reason);
    assert.throws(() => encode(value, "it"), isRefusal, reason);
  }
});

test("an unknown tag is an error, and is not misread", () => {
  assert.throws(() => decode({ $reseal: "Decimal", value: "1.5" }), /unknown type "Decimal"/);
});
