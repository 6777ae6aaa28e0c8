// The two kinds of block in which steps, tools and model requests are recorded or replayed.

/** @import { DurableOptions, ReplayOptions } from "./types.js" */
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { Drive, resolveStore } from "./drive.js";
import { ScopeError, checkOptions, usageError } from "./errors.js";
import { Protocol } from "./protocol.js";
import { currentScope } from "./scope.js";
import { Session } from "./session.js";

const DURABLE_OPTIONS = [
  "store",
  "mode",
  "limits",
  "price",
  "erasable",
  "wait",
  "patience",
  "ask",
  "effects",
  "ignore",
];
const REPLAY_OPTIONS = ["store", "ignore"];

/**
 * Runs a block as the named run. If the run exists, each step that it has sealed is answered from the store,
 * so running the program again after a crash continues where it stopped.
 * @template T
 * @param {string} name
 * @param {[block: () => T] | [options: DurableOptions, block: () => T]} rest
 * @returns {Promise<Awaited<T>>} Rejects with `Waiting` if the run needs a person, or with `Diverged`.
 */
export async function durable(name, ...rest) {
  const { options, block } = readArguments("durable", name, rest, DURABLE_OPTIONS);
  const { store, mode = process.env.RESEAL_MODE || undefined, ...others } = options;
  const ask = listOfStrings("ask", options.ask);
  const ignore = listOfStrings("ignore", options.ignore);
  const opening = { ...others, mode, ask, ignore, run: name };

  const outer = currentScope()?.session;
  // Joining lets a test replay the program without changing it. Code that outlives a replay must not go live either,
  // so it also joins, and then fails.
  if (outer?.isReplay) return outer.joinBlock(opening, block);
  if (outer?.run === name && !outer.hasBlockEnded) {
    throw new ScopeError(`a block of "${name}" is already open around this one; remove one, or rename it`);
  }
  const protocol = await Protocol.open(resolveStore(store), opening);
  return new Session(protocol).runBlock(block);
}

/**
 * Runs a block against a recorded run or a bundle. No model, tool or step is called, and nothing is stored.
 * @template T
 * @param {string} ref A run's name, a bundle's path or a root.
 * @param {[block: () => T] | [options: ReplayOptions, block: () => T]} rest
 * @returns {Promise<Awaited<T>>} Rejects with `Diverged` unless the block asks for exactly what was recorded.
 */
export async function replaying(ref, ...rest) {
  const { options, block } = readArguments("replaying", ref, rest, REPLAY_OPTIONS);
  const ignore = listOfStrings("ignore", options.ignore);
  const store = resolveStore(options.store);
  const protocol = await Protocol.open(store, { replay: refAsSeenFrom(Drive.for(store).folder, ref), ignore });
  return new Session(protocol).runBlock(block);
}

/**
 * @template T
 * @param {string} owner
 * @param {unknown} name
 * @param {[block: () => T] | [options: DurableOptions, block: () => T]} rest
 * @param {string[]} knownOptions
 * @returns {{options: DurableOptions, block: () => T}}
 */
function readArguments(owner, name, rest, knownOptions) {
  const [options = {}, block] = rest.length === 1 ? [{}, rest[0]] : rest;
  if (typeof name !== "string" || typeof block !== "function" || rest.length > 2) {
    throw usageError(`call ${owner}(name, async () => …) or ${owner}(name, options, async () => …)`);
  }
  checkOptions(owner, options, knownOptions);
  // JSON would turn a Map into `{}`, and so drop its entries.
  for (const key of /** @type {const} */ (["effects", "limits", "price"])) {
    if (options[key] !== undefined && !isRecord(options[key])) throw usageError(`${key} must be a plain object`);
  }
  return { options, block };
}

/** @param {unknown} value */
function isRecord(value) {
  return Object.prototype.toString.call(value) === "[object Object]";
}

/**
 * @param {string} option
 * @param {unknown} given One string, or an array of them.
 * @returns {string[]}
 */
function listOfStrings(option, given = []) {
  const items = Array.isArray(given) ? given : [given];
  if (items.some((item) => item instanceof RegExp)) {
    throw usageError(`${option} takes strings; to use a RegExp with ignore, pass its source`);
  }
  if (items.some((item) => typeof item !== "string")) throw usageError(`${option} takes a string or an array of them`);
  return items;
}

/**
 * Makes a bundle's path absolute if the program has changed directory since `drive` was started.
 * @param {string} driveFolder
 * @param {string} ref
 */
function refAsSeenFrom(driveFolder, ref) {
  if (driveFolder === process.cwd()) return ref;
  const path = ref.replace(/@\d+$/, "");
  return statSync(path, { throwIfNoEntry: false })?.isFile() ? resolve(ref) : ref;
}
