// Describes a model request in a form that is equal between equal runs, and that holds no credentials.

/** @import { CallOptions, Model } from "./model.js" */
import { Unstorable } from "../durable/errors.js";
import { wellFormed } from "../durable/values.js";
import { withoutCredentials } from "./credentials.js";

/** The call options that affect how a request is sent, but not what it asks. */
const TRANSPORT_OPTIONS = ["abortSignal", "headers"];
const REQUEST_SUBJECT = "the model request";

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
    tools: tools?.map((tool) => (tool.type === "function" ? tool : describeSettings(tool))),
    providerOptions: providerOptions && describeProviderOptions(providerOptions),
  };
  const follows = previousResponseId(providerOptions);
  return comparable({ messages: prompt.slice(instructionCount), fields, follows }, REQUEST_SUBJECT);
}

/**
 * The settings become JSON data first, so that a credential in an instance of a class is found too.
 * @param {unknown} settings
 */
function describeSettings(settings) {
  return settings === undefined ? undefined : withoutCredentials(comparable(settings, REQUEST_SUBJECT));
}

/**
 * The outer keys name providers, and are kept even if one looks like a credential's name, as `litellmProxy` does.
 * @param {NonNullable<CallOptions["providerOptions"]>} providerOptions
 */
function describeProviderOptions(providerOptions) {
  const described = Object.entries(providerOptions).map(([provider, options]) => [provider, describeSettings(options)]);
  return Object.fromEntries(described);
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
