// Leaves credentials out of a request's settings, by the rule in docs/durable.md.
//
// Requests are matched on what is left, so any change to the rule makes recorded runs diverge. Python has the same
// rule in guest-abi/python/src/reseal/_durable/credentials.py, and both are tested against guest-abi/credentials.json.

import { isPlainObject } from "../durable/values.js";

/** These count even when they are run together with the word before them, as in `accesstoken`. */
const ENDINGS = [
  "apikey",
  "authorization",
  "byok",
  "cookie",
  "cookies",
  "credential",
  "credentials",
  "headers",
  "keyid",
  "password",
  "secret",
  "secrets",
  "token",
];
/**
 * These count only as whole words, because `monkey` and `database` are not credentials. An address is among them
 * because it may hold a password or a signature.
 */
const LAST_WORDS = new Set(["auth", "base", "endpoint", "key", "proxy", "query", "url"]);
/** A word of a name in any case style. Digits and punctuation only separate words. */
const WORD = /[A-Z]?[a-z]+|[A-Z]+(?![a-z])/g;
/** The keywords of JSON Schema whose objects map names that the program chose to schemas. */
const SCHEMA_MAPS = new Set(["$defs", "definitions", "patternProperties", "properties"]);

/**
 * Copies JSON data without the members that are named like credentials, at any depth. The properties of a JSON
 * schema are kept, so a tool may have a parameter called `password`.
 * @param {unknown} settings
 * @returns {unknown}
 */
export function withoutCredentials(settings) {
  return filtered(settings, { isSchemaMap: false });
}

/**
 * @param {unknown} value
 * @param {{isSchemaMap: boolean}} place
 * @returns {unknown}
 */
function filtered(value, { isSchemaMap }) {
  if (Array.isArray(value)) return value.map(withoutCredentials);
  if (!isPlainObject(value)) return value;
  const kept = [];
  for (const [name, member] of Object.entries(value)) {
    if (isSchemaMap && (isPlainObject(member) || typeof member === "boolean")) {
      kept.push([name, withoutCredentials(member)]);
    } else if (!isCredential(name)) {
      kept.push([name, filtered(member, { isSchemaMap: SCHEMA_MAPS.has(name) })]);
    }
  }
  return Object.fromEntries(kept);
}

/** @param {string} name */
function isCredential(name) {
  const words = (name.match(WORD) ?? []).map((word) => word.toLowerCase());
  const letters = words.join("");
  return LAST_WORDS.has(words.at(-1) ?? "") || ENDINGS.some((ending) => letters.endsWith(ending));
}
