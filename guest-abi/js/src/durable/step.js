// Steps: plain functions whose calls are recorded, with or without a framework.

/** @import { StepOptions } from "./types.js" */
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { ScopeError, checkOptions, usageError } from "./errors.js";
import { currentScope } from "./scope.js";
import { decode, encode, isPlainObject } from "./values.js";

const EFFECTS = ["read", "idempotent", "write"];
/** `bind` adds this to a function's name. If a step kept it, `ask` and `effects` would miss that step. */
const BOUND_PREFIX = /^(bound )+/;

/** The key under which a step holds its definition. It is the same in every copy of this module. */
const DEFINITION = Symbol.for("reseal.step");

/** @typedef {StepOptions & {name: string, action: Function}} StepDefinition */

/**
 * Makes a function a step, named after the function unless you give a name. In a block, a call that is already sealed
 * gives its recorded outcome instead of running. Outside a block, the step just calls the function.
 * @template {(...args: any[]) => unknown} Action
 * @param {[action: Action, options?: StepOptions] | [name: string, action: Action, options?: StepOptions]} given
 * @returns {(...args: Parameters<Action>) => Promise<Awaited<ReturnType<Action>>>}
 */
export function step(...given) {
  const named = typeof given[0] === "function" ? [given[0].name.replace(BOUND_PREFIX, ""), ...given] : given;
  const [name, action, options = {}] = /** @type {[string, Function, StepOptions?]} */ (named);
  if (typeof action !== "function") throw usageError("call step(fn) or step(name, fn), with any options last");
  if (typeof name !== "string" || name === "") throw usageError('a step needs a name; call step("name", fn)');
  if (/GeneratorFunction/.test(Object.prototype.toString.call(action))) {
    throw usageError(`"${name}" is a generator, whose body runs after its call has ended; return an array instead`);
  }
  checkOptions("step", options, ["effect"]);
  const { effect } = options;
  if (effect !== undefined && !EFFECTS.includes(effect)) {
    throw usageError(`the effect of "${name}" must be one of: ${EFFECTS.join(", ")}`);
  }

  /**
   * @this {unknown}
   * @param {...unknown} args
   */
  async function recorded(...args) {
    const scope = currentScope();
    if (!scope || scope.call?.ownStep === name) return action.apply(this, args);
    /** @type {unknown} */
    let sealed;
    return scope.session.call(scope, {
      name,
      effect,
      encodeArguments: () => (sealed = encode(packArguments(args), `the arguments of "${name}"`)),
      run: (edited) => {
        // The call starts some time after it was made, and the caller may have changed its objects since.
        if (edited === undefined && stillEncodeAs(args, sealed)) return action.apply(this, args);
        return action.apply(this, unpackArguments(decode(edited === undefined ? sealed : edited)));
      },
      fromText: readResolvedText,
    });
  }
  return Object.defineProperties(recorded, {
    name: { value: name },
    [DEFINITION]: { value: { name, action, effect } },
  });
}

/**
 * What a step was made from, or undefined if this is not a step.
 * @param {Function} candidate
 * @returns {StepDefinition | undefined}
 */
export function stepDefinition(candidate) {
  return Reflect.get(candidate, DEFINITION);
}

/**
 * A single object is recorded as itself, like the arguments of a tool. Any other arguments are recorded as a list.
 * @param {unknown[]} args
 */
function packArguments(args) {
  return args.length === 1 && isPlainObject(args[0]) ? args[0] : args;
}

/**
 * @param {unknown[]} args
 * @param {unknown} sealed
 */
function stillEncodeAs(args, sealed) {
  try {
    return isDeepStrictEqual(encode(packArguments(args), "the arguments"), sealed);
  } catch {
    // They could be stored when the call was made, so they have changed.
    return false;
  }
}

/** @param {unknown} packed */
function unpackArguments(packed) {
  return Array.isArray(packed) ? packed : [packed];
}

/**
 * A person can give any result as JSON. Text that is not JSON is the result itself.
 * @param {string} text
 */
function readResolvedText(text) {
  let json;
  try {
    json = JSON.parse(text);
  } catch {
    return text;
  }
  return decode(json);
}

/** @type {(label: string) => Promise<Date>} The label only tells equal calls apart. */
const readClock = step("reseal.now", () => new Date(), { effect: "read" });

/**
 * The current time, recorded as a step. A prompt that is built from it stays the same when the run continues later.
 * @param {string} [label] Tasks that run side by side must each give their own, or a restart may swap their times.
 * @returns {Promise<Date>}
 */
export function now(label = "") {
  return readClock(label);
}

/**
 * The key of the running tool or step, to pass to a service that can ignore a repeated request. It is the same on every
 * attempt at a call, and no other call shares it. Outside a block a call has only one attempt, so the key is random.
 * @returns {string}
 */
export function idempotencyKey() {
  const scope = currentScope();
  if (!scope) return randomUUID().replaceAll("-", "");
  if (!scope.call) throw new ScopeError("only a call has an idempotency key; ask for it inside a tool or a step");
  return scope.call.key;
}
