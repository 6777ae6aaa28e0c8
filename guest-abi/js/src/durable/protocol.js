// One session with `reseal drive`, in the protocol of docs/adapters.md.

/** @import { Effect } from "../types.js" */
/** @import { Scope } from "./scope.js" */
import { setTimeout as sleep } from "node:timers/promises";
import { Drive } from "./drive.js";
import { Diverged, LateStart, Waiting, settle } from "./errors.js";

/**
 * The keys of the `open` op that a session reads itself.
 * @typedef {object} Opening
 * @property {string} [run] The run's name. A replay has `replay` instead.
 * @property {string} [replay]
 * @property {string[]} [ask]
 * @property {Record<string, Effect>} [effects]
 * @property {string[]} ignore
 */

/**
 * Call `open`, then `begin` for each request or call, then `close`. What goes live must be sealed with `send`, or
 * given up with `abandon`.
 *
 * An error from Reseal itself, such as `Waiting`, **stops** the session. Frameworks turn a tool's exception into
 * a message for the model, so the session remembers that error, and the block throws it whatever its code did.
 */
export class Protocol {
  /** Whether the framework has restored its own state, and so will not ask for the earlier steps again. */
  isResumed = false;
  #id;
  #opening;
  /** @type {Error | undefined} The error that stopped the session. */
  #stop;
  /** @type {Set<Promise<unknown>>} What the end of the block waits for. */
  #inProgress = new Set();
  /** @type {Set<Promise<unknown>>} The end of the block waits for these only if the session has stopped. */
  #liveReads = new Set();
  #hasBegunAStep = false;
  #hasBlockEnded = false;
  #isClosed = false;

  /**
   * @param {string} store
   * @param {Opening} opening
   */
  static async open(store, opening) {
    for (;;) {
      const drive = Drive.for(store);
      const wasRunning = drive.hasAnswered;
      try {
        const opened = await sendUntilDecided(drive, { op: "open", ...opening });
        // An adapter chooses among a tool's names by these, so a replay uses those of its recording.
        const { ask = opened.ask, effects = opened.effects } = opening;
        return new Protocol(drive, opened.session, { ...opening, ask, effects });
      } catch (error) {
        // The child may have died while it was idle, too recently for that to be noticed.
        if (!wasRunning || !drive.hasEnded) throw error;
      }
    }
  }

  /**
   * @param {Drive} drive
   * @param {number} id
   * @param {Opening} opening
   */
  constructor(drive, id, opening) {
    this.drive = drive;
    this.#id = id;
    this.#opening = opening;
    drive.retain();
  }

  /** The run's name, or undefined for a replay. */
  get run() {
    return this.#opening.run;
  }

  /** The keys with which the session was opened. */
  get opening() {
    return this.#opening;
  }

  get stop() {
    return this.#stop;
  }

  get hasBlockEnded() {
    return this.#hasBlockEnded;
  }

  get isClosed() {
    return this.#isClosed;
  }

  /**
   * Waits for the writes that the block left running, and ends the session.
   * @param {boolean} hasReturned Whether the block ended without an exception.
   */
  async close(hasReturned) {
    this.#hasBlockEnded = true;
    if (this.#stop) await Promise.allSettled(this.#liveReads);
    // A write that is still running would become unknown if the caller exited on seeing an error.
    while (this.#inProgress.size > 0) await Promise.allSettled(this.#inProgress);
    this.#isClosed = true;

    try {
      await this.send({ op: "close", completed: hasReturned && !this.#stop });
    } finally {
      this.drive.release();
    }
  }

  /**
   * Adds to the `ignore` patterns of a replay, by opening it again. They are fixed once it has been asked for a step.
   * @param {string[]} patterns
   */
  async ignoreToo(patterns) {
    const added = patterns.filter((pattern) => !this.#opening.ignore.includes(pattern));
    if (added.length === 0 || this.#hasBegunAStep || this.#hasBlockEnded) return;
    const ignore = [...this.#opening.ignore, ...added];
    const { session } = await sendUntilDecided(this.drive, { op: "open", replay: this.#opening.replay, ignore });
    const replaced = this.#id;
    this.#id = session;
    this.#opening.ignore = ignore;
    await sendUntilDecided(this.drive, { op: "close", session: replaced, completed: false });
  }

  /**
   * Asks whether a request or a call is already sealed, and repeats the question for as long as `drive` says to.
   * That may be until a person decides, so the wait ends early if the block ends or the signal is aborted.
   * @param {Scope} scope
   * @param {string} subject
   * @param {() => object} describe Gives the line to send.
   * @param {AbortSignal} [signal]
   */
  async begin(scope, subject, describe, signal) {
    signal?.throwIfAborted();
    this.#hasBegunAStep = true;
    /** @type {object | undefined} */
    let line;
    for (;;) {
      const answer = await this.guard(scope, () => {
        this.#checkCanBegin(scope, subject);
        line ??= describe();
        const place = scope.call ? { parent: scope.call.id } : { resumed: this.isResumed || undefined };
        return sendOnce(this.drive, { ...line, ...place, session: this.#id });
      });
      if (answer.outcome !== "again") return answer;
      await sleep(answer.after_ms, undefined, { signal });
    }
  }

  /**
   * @param {Scope} scope
   * @param {string} subject
   */
  #checkCanBegin(scope, subject) {
    const { call } = scope;
    if (this.#isClosed || (call ? call.hasEnded : this.#hasBlockEnded)) {
      throw this.#stop ?? new LateStart(subject, call?.hasEnded ? "call" : "block");
    }
    // A write would become unknown if another call's stop kept it from finishing.
    if (call && !call.wasInterrupted) return;
    // While one call is waiting for a person, `drive` may still start the others of the same reply.
    const isThisRunWaiting = this.#stop instanceof Waiting && this.#stop.status.run === this.run;
    if (this.#stop && !isThisRunWaiting) throw this.#stop;
  }

  /**
   * Does work of Reseal's own, whose failure stops the session.
   * @template T
   * @param {Scope} scope
   * @param {() => T} action
   * @returns {Promise<Awaited<T>>}
   */
  async guard(scope, action) {
    try {
      return await action();
    } catch (error) {
      // A late start is often a consequence of the block's own exception, which it must not hide.
      if (error instanceof LateStart) throw error;
      this.stopWith(scope, /** @type {Error} */ (error));
      throw error;
    }
  }

  /**
   * Stops the session, unless it has stopped already, and interrupts the calls around the code that met the error.
   * @param {Scope} scope
   * @param {Error | undefined} error
   */
  stopWith(scope, error) {
    this.#stop ??= error;
    for (let call = scope.call; call; call = call.parent) call.wasInterrupted = true;
  }

  /**
   * Gives up a live call or request. The caller has an error to report already, so this one only stops the session.
   * @param {Scope} scope
   * @param {{call: string} | {ticket: number, error?: string}} target
   */
  async abandon(scope, target) {
    await settle(() => this.guard(scope, () => this.send({ op: "abandon", ...target })));
  }

  /**
   * Makes the end of the block wait for an action, until it ends or calls `stopTracking`.
   * @template T
   * @param {(stopTracking: () => void) => Promise<T>} action
   */
  async track(action) {
    let resolve = () => {};
    /** @type {Promise<void>} */
    const tracked = new Promise((done) => (resolve = done));
    const stopTracking = () => {
      this.#inProgress.delete(tracked);
      resolve();
    };
    this.#inProgress.add(tracked);
    try {
      return await action(stopTracking);
    } finally {
      stopTracking();
    }
  }

  /**
   * Makes the end of the block wait for a live read, but only if the session has stopped.
   * @template T
   * @param {Promise<T>} read
   */
  trackRead(read) {
    this.#liveReads.add(read);
    return read.finally(() => this.#liveReads.delete(read));
  }

  /** @param {object} line */
  send(line) {
    return sendUntilDecided(this.drive, { ...line, session: this.#id });
  }
}

/**
 * Sends a line until its outcome is other than `again`.
 * @param {Drive} drive
 * @param {object} line
 */
async function sendUntilDecided(drive, line) {
  for (;;) {
    const answer = await sendOnce(drive, line);
    if (answer.outcome !== "again") return answer;
    await sleep(answer.after_ms);
  }
}

/**
 * Sends a line, and throws the outcomes that stop a program.
 * @param {Drive} drive
 * @param {object} line
 */
async function sendOnce(drive, line) {
  const answer = await drive.send(line);
  if (answer.outcome === "waiting") throw new Waiting(answer.message, answer.status);
  if (answer.outcome === "diverged") throw new Diverged(answer.message, answer);
  return answer;
}
