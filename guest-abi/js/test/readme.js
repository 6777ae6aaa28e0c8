import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

/** The one JavaScript example in the README that holds this text. */
export function readmeExample(text) {
  const readme = readFileSync(new URL("../README.md", import.meta.url), "utf8");
  const examples = [...readme.matchAll(/```js\n(.*?)```/gs)].map(([, code]) => code);
  const matching = examples.filter((code) => code.includes(text));
  assert.equal(matching.length, 1);
  return matching[0];
}
