// The errors of durable runs. Each is a `ResealError`, with a stable `kind`.

/** @import { RunStatus } from "./types.js" */
import { ResealError } from "../error.js";

/** The program cannot continue in this block. The block throws it even if code inside has caught or wrapped it. */
export class Stopped extends ResealError {}

/** The run needs a person. Start the program again after they have decided. */
export class Waiting extends Stopped {
  /**
   * @param {string} message
   * @param {RunStatus} status
   */
  constructor(message, status) {
    super("waiting", message);
    this.name = "Waiting";
    /** What the run is waiting for. */
    this.status = status;
  }
}

/** The program asked for something other than what the run has recorded. */
export class Diverged extends Stopped {
  /**
   * @param {string} message
   * @param {{step: number, field: string, diff: string}} difference
   */
  constructor(message, { step, field, diff }) {
    super("diverged", message.includes(diff) ? message : `${message}\n${diff}`);
    this.name = "Diverged";
    /** The recorded step that the program did not match. */
    this.step = step;
    /** The path of the first field that differs. */
    this.field = field;
    /** The recorded value and the new one, in short. */
    this.diff = diff;
  }
}

/** A person, or the run's mode, refused a call. The call did not run, and the program may continue. */
export class Denied extends ResealError {
  /** @param {string} message */
  constructor(message) {
    super("denied", message);
    this.name = "Denied";
  }
}

/** A person resolved an unknown call as failed. The message is theirs, and the program may continue. */
export class CallFailed extends ResealError {
  /** @param {string} message */
  constructor(message) {
    super("failed", message);
    this.name = "CallFailed";
  }
}

/** A value cannot be stored as data. */
export class Unstorable extends Stopped {
  /** @param {string} message */
  constructor(message) {
    super("unstorable", message);
    this.name = "Unstorable";
    /** @type {string | undefined} The tool or step that the value belongs to. */
    this.tool = undefined;
  }
}

/** `reseal drive` refused a request, or could not be reached. `kind` is one of the command's kinds, or `drive`. */
export class DriveError extends Stopped {
  /**
   * @param {string} kind
   * @param {string} message
   */
  constructor(kind, message) {
    super(kind, message);
    this.name = "DriveError";
  }
}

/** Code ran where its block cannot record it, such as after the block's end. */
export class ScopeError extends Stopped {
  /** @param {string} message */
  constructor(message) {
    super("scope", message);
    this.name = "ScopeError";
  }
}

/** A request or a call was started by code that outlived its block, or the call that it ran in. */
export class LateStart extends ScopeError {
  /**
   * @param {string} subject
   * @param {"block" | "call"} owner
   */
  constructor(subject, owner) {
    super(
      `${subject} cannot be recorded, because the ${owner} that it belongs to has ended. ` +
        "Await every step, and read every stream to its end, before returning",
    );
  }
}

/**
 * Runs an action, and gives what it returned or threw.
 * @param {() => unknown} action
 * @returns {Promise<{failed: boolean, value: any}>}
 */
export async function settle(action) {
  try {
    return { failed: false, value: await action() };
  } catch (error) {
    return { failed: true, value: error };
  }
}

/**
 * An error and all that it wraps, as a cause or as a member of an `AggregateError`.
 * @param {unknown} error
 * @returns {any[]}
 */
function withCauses(error) {
  // A set also iterates over the items that are added meanwhile, and visits each only once.
  const found = new Set([error]);
  for (const candidate of found) {
    if (candidate instanceof Error) found.add(candidate.cause);
    if (candidate instanceof AggregateError) candidate.errors.forEach((member) => found.add(member));
  }
  return [...found];
}

/**
 * The stop that an error is or wraps.
 * @param {unknown} error
 * @returns {Stopped | undefined}
 */
export function findStop(error) {
  return withCauses(error).find((candidate) => candidate instanceof Stopped);
}

/**
 * Whether an error is or wraps the one that an `AbortSignal` gives. That includes `AbortSignal.timeout`.
 * @param {unknown} error
 */
export function isAbort(error) {
  return withCauses(error).some(
    (candidate) =>
      candidate?.name === "AbortError" ||
      (candidate?.name === "TimeoutError" && Object.prototype.toString.call(candidate) === "[object DOMException]"),
  );
}

/**
 * An error for a mistake in how the API is called.
 * @param {string} message
 */
export function usageError(message) {
  return new ResealError("usage", message);
}

/**
 * Refuses unknown options, since a misspelt `ask` would let a call run without approval.
 * @param {string} owner The function that takes the options.
 * @param {unknown} options
 * @param {string[]} known
 */
export function checkOptions(owner, options, known) {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw usageError(`the options of ${owner} must be an object, with any of: ${known.join(", ")}`);
  }
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown !== undefined) {
    throw usageError(`${owner} has no option "${unknown}"; its options are: ${known.join(", ")}`);
  }
}
