// One model request: it is answered from the run, or goes live and has its reply sealed.

/** @import { Protocol } from "./protocol.js" */
/** @import { Scope } from "./scope.js" */
import { LateStart, settle } from "./errors.js";
import { describeRequestFailure } from "./request-failure.js";
import { decode, encode } from "./values.js";

/**
 * A model request that the program wants to make.
 * @template T
 * @typedef {object} ModelRequest
 * @property {() => {messages: unknown[], fields: object, follows?: string}} describe Gives the request as JSON data.
 * @property {(value: any) => T} replay Gives the outcome for a reply that is already sealed.
 * @property {(seal: (reply: Reply) => Promise<void>) => Promise<T>} run Asks the model. If it does not call `seal`,
 *   the request is abandoned, and the journal keeps what it threw.
 * @property {AbortSignal} [signal]
 */

/**
 * A model's reply. `value` is what `replay` gets back, and the rest is for people and budgets.
 * @typedef {object} Reply
 * @property {unknown} value
 * @property {string} [input]
 * @property {string} [text]
 * @property {string} [thinking]
 * @property {{id: string, name: string, arguments: string}[]} calls
 * @property {import("../types.js").Usage} [usage]
 */

/**
 * Answers a model request from the run, or lets it go live.
 * @template T
 * @param {Protocol} protocol
 * @param {Scope} scope
 * @param {ModelRequest<T>} request
 * @returns {Promise<T>}
 */
export function recordRequest(protocol, scope, request) {
  return protocol.track(async (stopTracking) => {
    const describe = () => ({ op: "request", ...request.describe() });
    const answer = await protocol.begin(scope, "a model request", describe, request.signal);
    if (answer.outcome === "recorded") return request.replay(await protocol.guard(scope, () => decode(answer.value)));

    const { ticket } = answer;
    let isSealed = false;
    /** @param {Reply} reply */
    const seal = (reply) =>
      protocol.guard(scope, async () => {
        if (protocol.isClosed) throw new LateStart("the model's reply", "block");
        const value = encode(reply.value, "the model's reply", { omitUndefined: true });
        await protocol.send({ op: "seal_reply", ticket, ...reply, value });
        isSealed = true;
      });
    // A request can be sent again, so a block that gives up on one, as on a timeout, need not wait for it.
    stopTracking();
    const { failed, value } = await settle(() => request.run(seal));
    if (!isSealed && !protocol.isClosed) {
      const wasCancelled = request.signal?.aborted || value?.name === "AbortError";
      const error = failed && !wasCancelled ? describeRequestFailure(value) : undefined;
      await protocol.abandon(scope, { ticket, error });
    }
    if (failed) throw value;
    return value;
  });
}
