// The console's own addresses. They are all after the `#`, so the server needs to know none of them.

/** @import { Session } from "./types.js" */

/**
 * What a page is drawn from.
 * @typedef {object} Visit
 * @property {Session} session
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborted when the person leaves the page.
 */

export const RUN_NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$/;

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query Empty values are left out. */

/**
 * @param {string} path
 * @param {Query} [query]
 */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const search = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  return search ? `${path}?${search}` : path;
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export function address(path, query) {
  return withQuery(`#/${path}`, query);
}

/**
 * @param {string} run
 * @param {number} [step]
 */
export function runAddress(run, step) {
  return address(`runs/${run}`, { step });
}

export function currentAddress() {
  const [path, ...search] = location.hash.replace(/^#\/?/, "").split("?");
  return { path, query: new URLSearchParams(search.join("?")) };
}
