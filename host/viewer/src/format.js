// Numbers and the kernel's names, as people read them.

/** @import { Halt } from "reseal" */

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 6 });

/** @param {number} value */
export function number(value) {
  return NUMBER.format(value);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Turns `schema_violation` into `Schema violation`, so that a name this page has never met still reads well.
 * @param {string} name
 */
export function words(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

/**
 * An amount of a budget. Costs are counted in millionths.
 * @param {string} limit
 * @param {number} value
 */
export function amount(limit, value) {
  return number(limit === "cost_per_episode" ? value / 1e6 : value);
}

/** @param {Halt} halt */
export function haltReason(halt) {
  if (typeof halt === "string") return words(halt);
  if ("unmetered" in halt) return `The provider reported no usage, so ${halt.unmetered} cannot be kept`;
  if (!("budget" in halt)) return JSON.stringify(halt);
  const { limit, allowed, found } = halt.budget;
  return `${limit} allows ${amount(limit, allowed)}, and the run needs ${amount(limit, found)}`;
}

/** @param {unknown} error */
export function causeOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * The content that takes the place of something that could not be read.
 * @param {unknown} error
 */
export function notShown(error) {
  return { text: `Not shown: ${causeOf(error)}`, absent: true };
}
