// Records the calls of tools.

/** @import { ModelMessage, Tool, ToolSet } from "ai" */
/** @import { Scope } from "../durable/scope.js" */
import { asSchema } from "ai";
import { usageError } from "../durable/errors.js";
import { currentScope } from "../durable/scope.js";
import { stepDefinition } from "../durable/step.js";
import { decode } from "../durable/values.js";
import { comparable } from "./request.js";

/** @typedef {{toolCallId?: string, abortSignal?: AbortSignal, messages?: ModelMessage[]}} ExecuteOptions */

/** @type {WeakMap<Function, Function>} The original of each `execute` function that this module made. */
const originals = new WeakMap();

/**
 * Wraps a set of tools, so that a block records their calls. A tool with no `execute` is left as it is.
 * @template {ToolSet} Tools
 * @param {Tools} tools
 * @returns {Tools}
 */
export function wrapTools(tools) {
  if (typeof tools !== "object" || tools === null || tools instanceof Promise || Array.isArray(tools)) {
    throw usageError("wrapTools takes an object of tools by name; if you have a promise of one, await it first");
  }
  const entries = Object.entries(tools).map(([name, tool]) => [name, tool?.execute ? wrapTool(name, tool) : tool]);
  return Object.fromEntries(entries);
}

/**
 * @param {string} name
 * @param {Tool} tool
 * @returns {Tool}
 */
function wrapTool(name, tool) {
  const given = /** @type {Function} */ (tool.execute);
  // A tool that is already wrapped, or whose `execute` is a step, must still be one call with one approval.
  const original = originals.get(given) ?? given;
  const step = stepDefinition(original);
  const action = step?.action ?? original;
  /** @type {Map<string | undefined, string>} The results that a person wrote, by the id of their call. */
  const resolvedTexts = new Map();

  /**
   * @param {Scope} scope
   * @param {unknown} input
   * @param {ExecuteOptions | undefined} options
   * @param {(output: unknown) => void} [onOutput] Gets each value that the tool yields.
   */
  function call(scope, input, options, onOutput) {
    const { session } = scope;
    // A gate on the step must hold even if the model knows it by another name.
    const isGatedAsStep = step && session.asksBefore(step.name) && !session.asksBefore(name);
    return session.call(scope, {
      name: isGatedAsStep ? step.name : name,
      effect: step && (session.effectOf(step.name) ?? step.effect),
      ownStep: step ? undefined : name,
      isResumed: hadSdkApproval(options),
      showsErrorsToModel: true,
      providerId: options?.toolCallId,
      signal: options?.abortSignal,
      encodeArguments: () => comparable(input, `the arguments of "${name}"`),
      async run(edited) {
        const finalInput = edited === undefined ? input : await parseEdited(name, tool, decode(edited));
        return finalOutput(action.call(tool, finalInput, options), onOutput);
      },
      fromText(text) {
        if (tool.toModelOutput) resolvedTexts.set(options?.toolCallId, text);
        return text;
      },
    });
  }

  /**
   * @param {unknown} input
   * @param {ExecuteOptions} [options]
   */
  function execute(input, options) {
    const scope = currentScope();
    if (!scope) return original.call(tool, input, options);
    // The SDK must be given an iterable at once, before it is known whether the tool will run.
    if (isAsyncGeneratorFunction(action)) return streamOutputs((onOutput) => call(scope, input, options, onOutput));
    return call(scope, input, options);
  }
  originals.set(execute, original);

  // Copying descriptors keeps the properties that the SDK hides from enumeration.
  return Object.create(Object.getPrototypeOf(tool), {
    ...Object.getOwnPropertyDescriptors(tool),
    execute: ownProperty(execute),
    ...(tool.toModelOutput && { toModelOutput: ownProperty(showingResolvedTexts(tool, resolvedTexts)) }),
  });
}

/**
 * Whether a call went through the SDK's own `needsApproval`. The SDK then runs it from the history that it is given,
 * without asking for the earlier replies again.
 * @param {ExecuteOptions} [options]
 */
function hadSdkApproval({ toolCallId, messages = [] } = {}) {
  return messages.some(
    ({ content }) =>
      Array.isArray(content) &&
      content.some((part) => part.type === "tool-approval-request" && part.toolCallId === toolCallId),
  );
}

/** @param {unknown} value */
function ownProperty(value) {
  return { value, enumerable: true, writable: true, configurable: true };
}

/**
 * A tool's `toModelOutput` expects the tool's own type of output, so text that a person wrote must bypass it.
 * @param {Tool} tool
 * @param {Map<string | undefined, string>} resolvedTexts
 * @returns {Tool["toModelOutput"]}
 */
function showingResolvedTexts(tool, resolvedTexts) {
  return (options) => {
    const text = resolvedTexts.get(options.toolCallId);
    if (text !== undefined && text === options.output) return { type: "text", value: text };
    return /** @type {NonNullable<Tool["toModelOutput"]>} */ (tool.toModelOutput).call(tool, options);
  };
}

/**
 * Checks and converts arguments that a person edited, as the SDK does with those from the model.
 * @param {string} name
 * @param {Tool} tool
 * @param {unknown} edited
 */
async function parseEdited(name, tool, edited) {
  const result = await asSchema(tool.inputSchema).validate?.(edited);
  if (!result) return edited;
  if (result.success) return result.value;
  throw new Error(`"${name}" did not run, because its edited arguments do not fit its schema: ${result.error.message}`);
}

/**
 * A tool's result is what it returns, or the last value that it yields.
 * @param {any} returned
 * @param {(output: unknown) => void} [onOutput]
 */
async function finalOutput(returned, onOutput) {
  if (typeof returned?.[Symbol.asyncIterator] !== "function") return returned;
  let last;
  for await (last of returned) onOutput?.(last);
  return last;
}

/** @param {Function} candidate */
function isAsyncGeneratorFunction(candidate) {
  return Object.prototype.toString.call(candidate) === "[object AsyncGeneratorFunction]";
}

/**
 * Yields a live tool's outputs as they come. A recorded call yields only its result.
 * @param {(onOutput: (output: unknown) => void) => Promise<unknown>} call
 */
async function* streamOutputs(call) {
  /** @type {unknown[]} */
  const unread = [];
  let hasYielded = false;
  let hasEnded = false;
  let wake = () => {};
  const result = call((output) => {
    unread.push(output);
    wake();
  });
  const end = () => {
    hasEnded = true;
    wake();
  };
  result.then(end, end);

  while (unread.length > 0 || !hasEnded) {
    if (unread.length === 0) {
      await new Promise((resolve) => (wake = () => resolve(undefined)));
      continue;
    }
    hasYielded = true;
    yield unread.shift();
  }
  const output = await result;
  if (!hasYielded) yield output;
}
