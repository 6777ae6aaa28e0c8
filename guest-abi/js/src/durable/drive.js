// The `reseal drive` child process: one for each store, shared by all the runs of this thread.

/** @import { Socket } from "node:net" */
import { spawn } from "node:child_process";
import { statSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { findBinary } from "./binary.js";
import { DriveError, Unstorable, usageError } from "./errors.js";

/** How long an unused child is kept. Ending it stops a program with many stores from collecting processes. */
const IDLE_MS = 10_000;
/** How long a finished program waits for its child to close the store. */
const CLOSING_MS = 10_000;
/** How much of the end of the child's stderr is kept, to explain why it ended. */
const STDERR_CHARACTERS = 2_000;
/** The child answers a longer line without its `id`, which would fail every run that shares the child. */
const LINE_BYTES_MAX = 512 * 2 ** 20;

/** @type {Map<string, Drive>} */
const drivesByStore = new Map();
/** @type {Set<Drive>} These include the children that are out of use, and are still closing their stores. */
const drivesToAwait = new Set();

// A child tidies its store as it ends, and whoever ran this program may copy or delete that store next.
function endIdleDrives() {
  for (const drive of drivesToAwait) drive.endIfIdle();
}

/**
 * The store that the `reseal` command would use. A folder is made absolute, since the program may change directory.
 * @param {string} [store]
 */
export function resolveStore(store = process.env.RESEAL_STORE || ".reseal") {
  if (typeof store !== "string" || store === "") throw usageError("store must be a folder's path or a postgres:// URL");
  return store.includes("://") ? store : resolve(store);
}

/**
 * The device and inode of a folder's database, if it has one.
 * @param {string} store As `resolveStore` gave it.
 */
function findDatabase(store) {
  if (!isAbsolute(store)) return undefined;
  try {
    const { dev, ino } = statSync(join(store, "store.sqlite"), { bigint: true });
    return `${dev}:${ino}`;
  } catch {
    // The child reports a store that cannot be read.
    return undefined;
  }
}

/** A running `reseal drive`. Each line has an `id`, so any number of them can be in progress. */
export class Drive {
  #child;
  #nextId = 1;
  /** @type {Map<number, {resolve: (answer: any) => void, reject: (error: Error) => void}>} */
  #unanswered = new Map();
  #openSessions = 0;
  /** @type {NodeJS.Timeout | undefined} */
  #idleTimer;
  #partialLine = "";
  #stderrTail = "";
  /** @type {DriveError | undefined} Set once the child can answer no more lines. */
  #failure;
  #hasAnswered = false;
  /** @type {string | undefined} The database that the child has open, as `findDatabase` gave it. */
  #database;

  /**
   * The child for a store, which is started if there is none.
   * @param {string} store As `resolveStore` gave it.
   */
  static for(store) {
    const running = drivesByStore.get(store);
    // An idle child would keep using the deleted files, even if a new store has taken their place.
    if (running && running.#wasStoreDeleted()) running.#fail("was ended because its store was deleted");
    const drive = drivesByStore.get(store) ?? new Drive(store);
    drivesByStore.set(store, drive);
    if (!process.listeners("beforeExit").includes(endIdleDrives)) process.on("beforeExit", endIdleDrives);
    return drive;
  }

  /** @param {string} store */
  constructor(store) {
    this.store = store;
    /** The folder in which the child looks for relative paths. */
    this.folder = process.cwd();
    const binary = findBinary();
    this.#child = spawn(binary, ["drive"], {
      // A URL may hold a password, and other users of the machine can read a command's arguments.
      // Each block sends the mode that is in force when it opens.
      env: { ...process.env, RESEAL_STORE: store, RESEAL_MODE: undefined },
      // Outside the terminal's process group, the child survives Ctrl-C and can seal the calls that then finish.
      // It still ends with this process, because its stdin closes.
      detached: true,
    });
    this.#child.on("error", (error) => this.#fail(`could not be started (${error.message}); check ${binary}`));
    drivesToAwait.add(this);
    this.#child.on("close", (status, signal) => {
      drivesToAwait.delete(this);
      const how = signal ? `was ended by ${signal}` : `exited with status ${status}`;
      const stderr = this.#stderrTail.trim();
      const advice = this.#hasAnswered ? "run the block again to continue" : `check ${binary} and the store`;
      this.#fail(`${how}${stderr && ` (${stderr})`}; ${advice}`);
    });
    // A write fails only if the child has ended, and the `close` event reports that with its reason.
    this.#child.stdin.on("error", () => {});
    this.#child.stdout.setEncoding("utf8").on("data", (text) => this.#readStdout(text));
    this.#child.stderr.setEncoding("utf8").on("data", (text) => this.#readStderr(text));
  }

  get hasEnded() {
    return this.#failure !== undefined;
  }

  get hasAnswered() {
    return this.#hasAnswered;
  }

  get #isIdle() {
    return this.#unanswered.size === 0 && this.#openSessions === 0;
  }

  #wasStoreDeleted() {
    return this.#isIdle && this.#database !== undefined && this.#database !== findDatabase(this.store);
  }

  /**
   * Sends one line, and gives its answer. An error in the answer is thrown as a `DriveError`.
   * @param {object} line
   * @returns {Promise<any>}
   */
  send(line) {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const id = this.#nextId++;
      try {
        this.#child.stdin.write(formatLine({ id, ...line }));
        this.#unanswered.set(id, { resolve, reject });
      } finally {
        this.#updateLifetime();
      }
    });
  }

  /** Keeps the child running until `release`, since a session exists only in the child's memory. */
  retain() {
    this.#openSessions += 1;
    this.#updateLifetime();
  }

  release() {
    this.#openSessions -= 1;
    this.#updateLifetime();
  }

  /** Ends the child unless it is in use, and keeps Node alive until it has closed its store. */
  endIfIdle() {
    if (!this.#isIdle) return;
    this.#fail("was ended because the program finished");
    // Node runs out of work again when the wait is over, and must not start another.
    drivesToAwait.delete(this);
    this.#child.ref();
    setTimeout(() => this.#child.unref(), CLOSING_MS).unref();
  }

  /**
   * `node:readline` is not used, because some versions also split at U+2028, which JSON strings may hold.
   * @param {string} text
   */
  #readStdout(text) {
    const lines = text.split("\n");
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop() ?? "";
    for (const line of lines) this.#deliver(line);
  }

  /** @param {string} text */
  #readStderr(text) {
    if (process.env.RESEAL_LOG) process.stderr.write(text);
    this.#stderrTail = (this.#stderrTail + text).slice(-STDERR_CHARACTERS);
  }

  /** @param {string} line */
  #deliver(line) {
    const { id, ...answer } = parseAnswer(line);
    const sender = this.#unanswered.get(id);
    if (!sender) {
      // There is no telling which line this answers, so its sender would wait forever.
      this.#fail(`gave an unexpected answer (${line.slice(0, 300)}); check that its version matches this package`);
      return;
    }
    this.#unanswered.delete(id);
    this.#hasAnswered = true;
    this.#database ??= findDatabase(this.store);
    this.#updateLifetime();
    if (answer.error) sender.reject(refusal(answer.error));
    else sender.resolve(answer);
  }

  /** The child keeps Node alive only while an answer is due, and is ended when it has been unused for a while. */
  #updateLifetime() {
    const isAnswerDue = this.#unanswered.size > 0;
    const pipes = /** @type {Socket[]} */ ([this.#child.stdin, this.#child.stdout, this.#child.stderr]);
    for (const handle of [this.#child, ...pipes]) {
      if (isAnswerDue) handle.ref();
      else handle.unref();
    }
    clearTimeout(this.#idleTimer);
    if (this.#isIdle && !this.hasEnded) {
      this.#idleTimer = setTimeout(() => this.#fail("was ended because it was idle"), IDLE_MS).unref();
    }
  }

  /**
   * Stops using this child. The next use of its store starts another.
   * @param {string} reason
   */
  #fail(reason) {
    if (this.#failure) return;
    this.#failure = new DriveError("drive", `\`reseal drive\` ${reason}`);
    drivesByStore.delete(this.store);
    this.#child.stdin.end();
    for (const { reject } of this.#unanswered.values()) reject(this.#failure);
    this.#unanswered.clear();
    this.#updateLifetime();
  }
}

/** @param {object} line */
function formatLine(line) {
  const advice = "Keep large data in a file, and pass its path";
  let text;
  try {
    text = `${JSON.stringify(line)}\n`;
  } catch (error) {
    // JavaScript has its own limits on the length of a string and the depth of a value.
    if (error instanceof RangeError) throw new Unstorable(`a value is too large to store (${error}). ${advice}`);
    throw usageError(`an option or an argument is not JSON data: ${error}`);
  }
  if (Buffer.byteLength(text) > LINE_BYTES_MAX) {
    throw new Unstorable(`a value is too large to store (over ${LINE_BYTES_MAX} bytes as JSON). ${advice}`);
  }
  return text;
}

/** @param {{kind: string, message: string}} error */
function refusal({ kind, message }) {
  if (kind === "request" && /unknown variant `(open|runs|export)`/.test(message)) {
    const advice = "install the one that comes with this package, or set RESEAL_BIN to a newer one";
    return new DriveError("drive", `the reseal binary is too old for durable runs; ${advice}`);
  }
  return new DriveError(kind, message);
}

/**
 * A line that is not JSON is treated as an answer with no `id`.
 * @param {string} line
 */
function parseAnswer(line) {
  try {
    return JSON.parse(line) ?? {};
  } catch {
    return {};
  }
}
