// A postcard codec that knows only what docs/abi.md and docs/format.md say.
// It turns messages to and from their JSON form.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import * as cbor from "@ipld/dag-cbor";
import { CID } from "multiformats/cid";

const page = (name) => readFileSync(new URL(`../../../docs/${name}.md`, import.meta.url), "utf8");
export const PAGE = page("abi");
const CID_PREFIX = [0x01, 0x2a, 0x25, 0x00];
const TOKEN = /"(?:[^"\\]|\\.)*"|#.*|[\w/]+|\S/g;

/** Parses the tokens of one definition's right side. */
function parseDefinition(tokens) {
  const takes = (token) => tokens[0] === token && tokens.shift();
  const listUntil = (end, item) => {
    const items = [];
    while (!takes(end)) items.push(item()) && takes(",");
    return items;
  };
  const json = () => {
    let text = "";
    for (let depth = 0; depth > 0 || !text; text += tokens.shift()) {
      // A tuple is a list in JSON.
      tokens[0] = { "(": "[", ")": "]" }[tokens[0]] ?? tokens[0];
      depth += Number("[{".includes(tokens[0])) - Number("]}".includes(tokens[0]));
    }
    return JSON.parse(text);
  };
  const field = () => ({ name: tokens.splice(0, 2)[0], type: type(), fallback: takes("=") ? json() : undefined });
  const required = () => {
    if (takes("[")) return { list: listUntil("]", type)[0] };
    if (takes("(")) return { tuple: listUntil(")", type) };
    if (takes("{")) return { fields: listUntil("}", field) };
    const name = tokens.shift();
    return takes("(") ? { [name]: listUntil(")", type) } : name;
  };
  const type = (inner = required()) => (takes("?") ? { optional: inner } : inner);
  if (!tokens.includes("|")) return type();
  const variants = [];
  do variants.push({ name: tokens.shift(), type: tokens.length > 0 && tokens[0] !== "|" ? type() : undefined });
  while (takes("|"));
  return { variants };
}

export const TYPES = Object.fromEntries(
  [...(page("format") + PAGE).matchAll(/```text\n(.*?)```/gs)]
    .filter(([, block]) => !block.startsWith("reseal decision\n"))
    .flatMap(([, block]) => block.split(/^(?=\w)/m))
    .map((definition) => definition.match(TOKEN).filter((token) => !token.startsWith("#")))
    .map(([name, , ...tokens]) => [name, parseDefinition(tokens)]),
);

function variantOf({ variants }, value) {
  const [name, inner] = typeof value === "string" ? [value] : Object.entries(value)[0];
  const position = variants.findIndex((variant) => variant.name === name);
  assert.notEqual(position, -1, `the page lacks the variant ${name}`);
  return { ...variants[position], position, inner };
}

/** Copies a value between its JSON and DAG-CBOR forms, which differ only in the `leaves`. */
function convert(leaves, name, value) {
  const type = TYPES[name] ?? name;
  const inner = (innerType, item) => convert(leaves, innerType, item);
  if (typeof type === "string") return leaves[type]?.(value) ?? value;
  if (type.optional) return value === null ? null : inner(type.optional, value);
  if (type.list || type.tuple) return value.map((item, at) => inner(type.list ?? type.tuple[at], item));
  if (type.variants) {
    const variant = variantOf(type, value);
    return variant.type ? { [variant.name]: inner(variant.type, variant.inner) } : value;
  }
  for (const { name, type: inner, fallback } of type.fields ?? []) {
    assert.ok(name in value || inner.optional || fallback !== undefined, `the page requires the field ${name}`);
  }
  const entries = Object.entries(value).flatMap(([key, item]) => {
    const field = type.map ? { type: type.map[1] } : type.fields.find((it) => it.name === key);
    assert.ok(field, `the page lacks the field ${key}`);
    return isDeepStrictEqual(item, field.fallback ?? null) ? [] : [[key, inner(field.type, item)]];
  });
  return Object.fromEntries(entries);
}
const TO_CBOR = { int: BigInt, Cid: (text) => CID.parse(text), CallId: (text) => text.split(".").map(Number) };
const FROM_CBOR = { Cid: String, CallId: (pair) => pair.join(".") };

/** Reads a block as the page's type `name`, and writes it again. */
export function rewrite(name, bytes) {
  const value = convert(FROM_CBOR, name, cbor.decode(bytes));
  return { value, bytes: cbor.encode(convert(TO_CBOR, name, value)) };
}

const varint = (value) => (value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))]);
const sized = (bytes) => [...varint(bytes.length), ...bytes];
const WRITE = {
  int: varint,
  bool: (value) => [Number(value)],
  text: (value) => sized(Buffer.from(value)),
  bytes: (value) => sized(Buffer.from(value, "base64")),
  Cid: (value) => [...CID_PREFIX, ...CID.parse(value).bytes],
};

export function encode(name, value) {
  const type = TYPES[name] ?? name;
  if (typeof type === "string") return WRITE[type](value);
  if (type.optional) return (value ?? null) === null ? [0] : [1, ...encode(type.optional, value)];
  if (type.list) return [...varint(value.length), ...value.flatMap((item) => encode(type.list, item))];
  if (type.tuple) return type.tuple.flatMap((inner, at) => encode(inner, value[at]));
  if (type.fields) return type.fields.flatMap((field) => encode(field.type, value[field.name] ?? field.fallback));
  if (type.map) return encode({ list: { tuple: type.map } }, Object.entries(value));
  if (type.json) return WRITE.text(JSON.stringify(value));
  if (type.cbor) return sized(cbor.encode(convert(TO_CBOR, type.cbor[0], value)));
  const variant = variantOf(type, value);
  return [...varint(variant.position), ...(variant.type ? encode(variant.type, variant.inner) : [])];
}

export function decode(whole, bytes) {
  let at = 0;
  const take = (count) => Buffer.from(bytes.subarray(at, (at += count)));
  const int = (byte = bytes[at++]) => (byte < 128 ? byte : byte - 128 + 128 * int());
  const leaves = {
    int,
    bool: () => int() === 1,
    text: () => take(int()).toString(),
    bytes: () => take(int()).toString("base64"),
    Cid: () => assert.deepEqual([...take(4)], CID_PREFIX) ?? String(CID.decode(take(36))),
    CallId: () => `${int()}.${int()}`,
  };
  const read = (name) => {
    const type = TYPES[name] ?? name;
    if (typeof type === "string") return leaves[type]();
    if (type.optional) return int() === 1 ? read(type.optional) : null;
    if (type.list) return Array.from({ length: int() }, () => read(type.list));
    if (type.tuple) return type.tuple.map(read);
    if (type.fields) return Object.fromEntries(type.fields.map((field) => [field.name, read(field.type)]));
    if (type.map) return Object.fromEntries(read({ list: { tuple: type.map } }));
    if (type.json) return JSON.parse(leaves.text());
    if (type.cbor) return convert(FROM_CBOR, type.cbor[0], cbor.decode(take(int())));
    const variant = type.variants[int()];
    return variant.type ? { [variant.name]: read(variant.type) } : variant.name;
  };
  const value = read(whole);
  assert.equal(at, bytes.length, "the page does not account for every byte");
  return value;
}
