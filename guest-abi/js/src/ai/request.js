// Describes a model request in a form that is equal between equal runs, and that holds no credentials.

/** @import { CallOptions, Model } from "./model.js" */
import { Unstorable } from "../durable/errors.js";
import { isPlainObject, wellFormed } from "../durable/values.js";

/** The call options that affect how a request is sent, but not what it asks. */
const TRANSPORT_OPTIONS = ["abortSignal", "headers"];
/** The keys under which providers take credentials, for example for an MCP server that the provider calls. */
const CREDENTIAL_KEY = /^(headers|authorization|authorization_?token|api_?key|byok)$/i;

/**
 * @param {Model} model
 * @param {CallOptions} options
 * @param {{stream: boolean}} kind A streamed reply is stored in another form, so the two kinds must not match.
 */
export function describeRequest(model, { prompt, tools, providerOptions, ...others }, { stream }) {
  // Instructions are kept apart from the conversation, so that a later turn may change them.
  const firstTurn = prompt.findIndex(({ role }) => role !== "system");
  const instructionCount = firstTurn === -1 ? prompt.length : firstTurn;
  const fields = {
    ...Object.fromEntries(Object.entries(others).filter(([key]) => !TRANSPORT_OPTIONS.includes(key))),
    provider: model.provider,
    model: model.modelId,
    stream,
    instructions: prompt.slice(0, instructionCount),
    tools: tools?.map((tool) => (tool.type === "function" ? tool : withoutCredentials(tool))),
    providerOptions: withoutCredentials(providerOptions),
  };
  const follows = previousResponseId(providerOptions);
  return comparable({ messages: prompt.slice(instructionCount), fields, follows }, "the model request");
}

/**
 * The id of the reply that a request continues, if the provider keeps the history.
 * @param {CallOptions["providerOptions"]} providerOptions
 */
function previousResponseId(providerOptions) {
  const ids = Object.values(providerOptions ?? {}).map((options) => options?.previousResponseId);
  return ids.find((id) => typeof id === "string");
}

/**
 * The user's text, if a request ends in a message from the user.
 * @param {CallOptions} options
 */
export function userInput({ prompt }) {
  const last = prompt.at(-1);
  if (last?.role !== "user") return undefined;
  return wellFormed(last.content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n"));
}

/**
 * Converts a value to JSON data much as a provider would. The result is only compared and shown, so a history
 * that the program saved as JSON still matches the objects that it was made from.
 * @param {unknown} value
 * @param {string} subject What the value is, for an error's message.
 */
export function comparable(value, subject) {
  /**
   * @this {Record<string, unknown>}
   * @param {string} key
   * @param {unknown} converted The value after its `toJSON`, which would turn a Buffer into a list of numbers.
   */
  function replace(key, converted) {
    const original = this[key];
    if (original instanceof Uint8Array) return Buffer.from(original).toString("base64");
    if (converted instanceof Map || converted instanceof Set) return [...converted];
    if (typeof converted === "bigint") return String(converted);
    return typeof converted === "string" ? wellFormed(converted) : converted;
  }
  try {
    return JSON.parse(JSON.stringify(value ?? null, replace));
  } catch (error) {
    throw new Unstorable(`${subject} cannot be stored: ${error}. Use plain data instead`);
  }
}

/**
 * @param {unknown} value
 * @returns {unknown}
 */
function withoutCredentials(value) {
  if (Array.isArray(value)) return value.map(withoutCredentials);
  if (!isPlainObject(value)) return value;
  const kept = Object.entries(value).filter(([key]) => !CREDENTIAL_KEY.test(key));
  return Object.fromEntries(kept.map(([key, inner]) => [key, withoutCredentials(inner)]));
}
