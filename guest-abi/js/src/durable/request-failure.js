// Words the failure of a model request, for the journal.

import { inspect } from "node:util";
import { wellFormed } from "./values.js";

const KEY_VARIABLE = /_(API_KEY|AUTH_TOKEN)$/;
/** A shorter value is a placeholder, such as "none", and replacing it would garble ordinary words. */
const KEY_LENGTH_MIN = 12;
/** With these HTTP statuses a provider often quotes the key, which the program may hold outside the environment. */
const STATUSES_OF_REFUSED_KEYS = [401, 403];

/**
 * The text of whatever a model request threw. A stream may report an error as a plain object.
 * @param {any} error
 */
export function describeRequestFailure(error) {
  if (STATUSES_OF_REFUSED_KEYS.includes(error?.statusCode)) {
    return `HTTP status ${error.statusCode}; its text is left out, since it may quote the API key`;
  }
  const message = typeof error === "string" ? error : typeof error?.message === "string" && error.message;
  return wellFormed(withoutApiKeys(message || (error instanceof Error ? error.name : inspect(error))));
}

/**
 * A provider may quote the key that it refused, and a journal is shown to other people.
 * @param {string} text
 */
function withoutApiKeys(text) {
  for (const [name, value = ""] of Object.entries(process.env)) {
    const key = value.trim();
    if (KEY_VARIABLE.test(name) && key.length >= KEY_LENGTH_MIN) text = text.replaceAll(key, "[redacted]");
  }
  return text;
}
