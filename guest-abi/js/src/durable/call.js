// One call of a tool or a step: it is answered from the run, or runs and has its outcome sealed.

/** @import { Effect } from "../types.js" */
/** @import { Protocol } from "./protocol.js" */
/** @import { LiveCall, Scope } from "./scope.js" */
import { setTimeout as sleep } from "node:timers/promises";
import { Drive } from "./drive.js";
import { CallFailed, Denied, DriveError, Unstorable, findStop, isAbort, settle, usageError } from "./errors.js";
import { runInScope } from "./scope.js";
import { decode, encode } from "./values.js";

/** A result that has lost its session waits about a minute for the run's lock, as `drive` does for one that has not. */
const LOCK_ATTEMPTS = 1200;
const LOCK_PAUSE_MS = 50;

/**
 * A tool or a step that the program wants to run.
 * @typedef {object} CallRequest
 * @property {string} name
 * @property {() => unknown} encodeArguments Gives the arguments as JSON data.
 * @property {(editedArguments: unknown) => unknown} run Runs the call. Its argument is undefined unless a person
 *   edited the call's arguments.
 * @property {(text: string) => unknown} fromText Gives the call's value for a result that a person wrote.
 * @property {string} [providerId] The id that the model gave the call.
 * @property {Effect} [effect]
 * @property {string} [ownStep] See `LiveCall`.
 * @property {boolean} [isResumed] Whether the framework has restored its own state, and so starts at this call.
 * @property {boolean} [showsErrorsToModel] Whether the framework gives the call's exception to the model, and continues.
 * @property {AbortSignal} [signal]
 */

/**
 * Answers a call from the run, or runs it and seals its outcome.
 * @param {Protocol} protocol
 * @param {Scope} scope
 * @param {CallRequest} request
 * @returns {Promise<any>}
 */
export function recordCall(protocol, scope, request) {
  return protocol.track(async (stopTracking) => {
    const { name, effect, providerId, signal } = request;
    const describe = () => {
      if (scope.isInsideRequest) {
        // After a restart the reply comes from the run, so this call would never be asked for again.
        throw usageError(`"${name}" was called inside a wrapped model; apply that middleware after wrapModel`);
      }
      if (request.isResumed && !scope.call) protocol.isResumed = true;
      const encoded = naming(name, request.encodeArguments);
      return { op: "call", name, arguments: encoded, provider_id: providerId, effect };
    };
    const answer = await protocol.begin(scope, `"${name}"`, describe, signal);
    switch (answer.outcome) {
      case "live": {
        const running = runLive(protocol, scope, request, answer);
        if (effectInForce(scope, request) !== "read") return running;
        stopTracking();
        return protocol.trackRead(running);
      }
      case "denied":
        throw new Denied(answer.message);
      case "resolved":
        if (answer.failed) throw new CallFailed(answer.text);
        return protocol.guard(scope, () => request.fromText(answer.text));
      default: {
        const value = await protocol.guard(scope, () => decode(answer.value));
        if (answer.failed) throw value;
        return value;
      }
    }
  });
}

/**
 * @param {Protocol} protocol
 * @param {Scope} scope
 * @param {CallRequest} request
 * @param {{call: string, key: string, arguments?: unknown}} answer
 */
async function runLive(protocol, scope, request, answer) {
  const { call: id, key } = answer;
  /** @type {LiveCall} */
  const call = { id, key, parent: scope.call, ownStep: request.ownStep, wasInterrupted: false, hasEnded: false };
  const { failed, value } = await settle(() =>
    runInScope({ session: scope.session, call }, () => request.run(answer.arguments)),
  );
  call.hasEnded = true;

  if (protocol.isClosed) {
    // Only a read can outlive its block, and it runs again if the program asks for it again.
    if (failed) throw value;
    return value;
  }
  // The stop may come from a promise that was made outside the call, or from a block of another run inside it.
  const thrownStop = failed ? findStop(value) : undefined;
  if (call.wasInterrupted || thrownStop) {
    protocol.stopWith(scope, thrownStop);
    await protocol.abandon(scope, { call: call.id });
    throw protocol.stop;
  }
  if (failed && wasCancelled(scope, request, value)) {
    const wouldContinue = request.showsErrorsToModel && !request.signal?.aborted;
    if (wouldContinue && effectInForce(scope, request) === "idempotent") {
      // A restart runs the call again, so the model must not act on this error. `drive` does the same for a write.
      protocol.stopWith(scope, value);
    }
    await protocol.abandon(scope, { call: call.id });
    throw value;
  }
  try {
    await protocol.guard(scope, () => sealResult(protocol, request.name, call.id, value, failed));
  } catch (error) {
    await protocol.abandon(scope, { call: call.id });
    throw error;
  }
  if (failed) throw value;
  return value;
}

/**
 * Whether a call's exception means that it has no outcome to seal.
 * @param {Scope} scope
 * @param {CallRequest} request
 * @param {any} error
 */
function wasCancelled(scope, request, error) {
  if (request.signal?.aborted) return true;
  // An aborted write may or may not have happened.
  if (effectInForce(scope, request) !== "read") return isAbort(error);
  // An error that the model sees is part of the next request, so a restart needs the same one.
  return !request.showsErrorsToModel && error?.name === "AbortError";
}

/**
 * @param {Scope} scope
 * @param {CallRequest} request
 */
function effectInForce({ session }, { name, effect }) {
  return session.effectOf(name) ?? effect ?? "write";
}

/**
 * @param {Protocol} protocol
 * @param {string} name
 * @param {string} call
 * @param {unknown} outcome
 * @param {boolean} failed
 */
async function sealResult(protocol, name, call, outcome, failed) {
  const subject = `the ${failed ? "exception" : "result"} of "${name}"`;
  const value = naming(name, () => encode(outcome, subject));
  try {
    await protocol.send({ op: "seal_result", call, value, failed });
  } catch (error) {
    if (protocol.drive.hasEnded) {
      const line = { op: "result", run: protocol.run, call, content: JSON.stringify(value), error: failed };
      await saveWithoutSession(protocol.drive.store, line);
    } else if (error instanceof Unstorable || (error instanceof DriveError && error.kind === "over_limit")) {
      throw Object.assign(new Unstorable(`${subject} cannot be stored: ${error.message}`), { tool: name });
    }
    throw error;
  }
}

/**
 * Saves a result through a new child, which spares a person from resolving the call. If this fails too, then either
 * the first attempt was sealed after all, or the call is unknown. Neither repeats a write.
 * @param {string} store
 * @param {object} line A `result` op.
 */
async function saveWithoutSession(store, line) {
  for (let attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
    const { failed, value } = await settle(() => Drive.for(store).send(line));
    if (!failed || value?.kind !== "busy") return;
    await sleep(LOCK_PAUSE_MS);
  }
}

/**
 * Encodes a value, and says which tool it belongs to if that fails.
 * @param {string} tool
 * @param {() => unknown} encodeValue
 */
function naming(tool, encodeValue) {
  try {
    return encodeValue();
  } catch (error) {
    throw error instanceof Unstorable ? Object.assign(error, { tool }) : error;
  }
}
