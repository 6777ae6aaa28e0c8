// Tracks which session, and which call of it, the running code belongs to.

/** @import { Session } from "./session.js" */
import { AsyncLocalStorage } from "node:async_hooks";

/**
 * Where code is running: in a block itself, or inside one of its live calls.
 * @typedef {object} Scope
 * @property {Session} session
 * @property {LiveCall} [call] The innermost live call.
 * @property {boolean} [isInsideRequest] Whether the code is producing the reply to a live model request.
 */

/**
 * @typedef {object} LiveCall
 * @property {string} id
 * @property {string} key The idempotency key.
 * @property {LiveCall} [parent]
 * @property {string} [ownStep] The name of a step that this call already stands for, so that it is not recorded twice.
 * @property {boolean} wasInterrupted Whether something inside the call stopped the session. Whatever the call then
 *   returns or throws is not its real outcome, so it must not be sealed.
 * @property {boolean} hasEnded
 */

// A bundler may give `reseal` and `reseal/ai` separate copies of this module. If each had its own storage,
// the adapter would see no block, and would record nothing.
const SHARED = Symbol.for("reseal.scope");
const globals = /** @type {Record<symbol, AsyncLocalStorage<Scope>>} */ (/** @type {unknown} */ (globalThis));

function storage() {
  globals[SHARED] ??= new AsyncLocalStorage();
  return globals[SHARED];
}

/** The scope of the running code, or undefined outside `durable` and `replaying`. */
export function currentScope() {
  return storage().getStore();
}

/**
 * @template T
 * @param {Scope} scope
 * @param {() => T} action
 */
export function runInScope(scope, action) {
  return storage().run(scope, action);
}
