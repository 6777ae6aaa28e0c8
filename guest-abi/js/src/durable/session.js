// One execution of a `durable` or `replaying` block, as adapters and steps see it.

/** @import { CallRequest } from "./call.js" */
/** @import { Opening, Protocol } from "./protocol.js" */
/** @import { ModelRequest } from "./request.js" */
/** @import { Scope } from "./scope.js" */
import { recordCall } from "./call.js";
import { Waiting, settle } from "./errors.js";
import { recordRequest } from "./request.js";
import { runInScope } from "./scope.js";

/** `runBlock` runs the program's code, which may use `request` and `call` concurrently, and then closes the session. */
export class Session {
  #protocol;
  /** @type {Pick<Opening, "ask" | "effects">} */
  #gates;

  /** @param {Protocol} protocol */
  constructor(protocol) {
    this.#protocol = protocol;
    this.#gates = protocol.opening;
  }

  /** The run's name, or undefined for a replay. */
  get run() {
    return this.#protocol.run;
  }

  get isReplay() {
    return this.run === undefined;
  }

  /** @param {string} name */
  asksBefore(name) {
    return this.#gates.ask?.includes(name) ?? false;
  }

  /**
   * The effect that the block's options give a tool or a step, if they list it.
   * @param {string} name
   */
  effectOf(name) {
    const { effects = {} } = this.#gates;
    return Object.hasOwn(effects, name) ? effects[name] : undefined;
  }

  get hasBlockEnded() {
    return this.#protocol.hasBlockEnded;
  }

  /**
   * Runs the program's block, waits for the writes that it left running, and closes the session.
   * @template T
   * @param {() => T} block
   * @returns {Promise<Awaited<T>>}
   */
  async runBlock(block) {
    const outcome = await settle(() => runInScope({ session: this }, block));
    const closed = await settle(() => this.#protocol.close(!outcome.failed));
    const { stop } = this.#protocol;

    // The answer to `close` has the latest status, which includes the calls that have finished since the stop.
    if (stop instanceof Waiting && closed.value instanceof Waiting) throw closed.value;
    if (stop) throw stop;
    if (outcome.failed) throw outcome.value;
    if (closed.failed) throw closed.value;
    return outcome.value;
  }

  /**
   * Runs a block that is nested in a replay, as part of that replay.
   * @template T
   * @param {Opening} opening What the block would have opened its own run with.
   * @param {() => T} block
   * @returns {Promise<Awaited<T>>}
   */
  async joinBlock({ ask, effects, ignore }, block) {
    this.#gates = { ask, effects };
    await this.#protocol.ignoreToo(ignore);
    const outcome = await settle(block);
    if (this.#protocol.stop) throw this.#protocol.stop;
    if (outcome.failed) throw outcome.value;
    return outcome.value;
  }

  /**
   * @template T
   * @param {Scope} scope
   * @param {ModelRequest<T>} request
   */
  request(scope, request) {
    return recordRequest(this.#protocol, scope, request);
  }

  /**
   * @param {Scope} scope
   * @param {CallRequest} request
   */
  call(scope, request) {
    return recordCall(this.#protocol, scope, request);
  }
}
