// Sends requests to the server. Every URL is relative, so the console also works under a reverse proxy's path.

/** @import { Query } from "./addresses.js" */
/** @import { Op, Status } from "./types.js" */
import { withQuery } from "./addresses.js";
import { currentToken } from "./token.js";

const READ_TIMEOUT_MS = 20_000;
/** The server may wait 30 seconds for a run to pause. */
const WRITE_TIMEOUT_MS = 60_000;
/** What a reverse proxy answers when the server is down, and what the server answers while it stops. */
const UNAVAILABLE_STATUSES = [502, 503, 504];

/** Has the events `reachable`, `unreachable` and `unauthorized`. */
export const connection = new EventTarget();

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {{status?: number, kind?: string}} [facts] The status is 0 if no answer came.
   */
  constructor(message, { status = 0, kind = "" } = {}) {
    super(message);
    this.status = status;
    this.kind = kind;
  }
}

/**
 * Whether the server gave no answer. A request that changes something may still have arrived.
 * @param {unknown} error
 */
export function isUnanswered(error) {
  return error instanceof ApiError && error.status === 0;
}

/** @param {unknown} error */
export function kindOf(error) {
  return error instanceof ApiError ? error.kind : "";
}

function unanswered() {
  connection.dispatchEvent(new Event("unreachable"));
  return new ApiError("The server did not answer.");
}

/** @param {Response} response */
async function refusal(response) {
  const { status } = response;
  const { error } = (await response.json().catch(() => null)) ?? {};
  return new ApiError(error?.message ?? `The server answered with status ${status}.`, { status, kind: error?.kind });
}

/**
 * @typedef {object} Options
 * @property {Query} [query]
 * @property {Record<string, string>} [headers]
 * @property {unknown} [body] Makes the request a POST.
 * @property {string} [token] One to try, in place of the current one.
 * @property {AbortSignal} [signal] The request then rejects with the signal's reason.
 * @property {number} [timeoutMs] 0 waits for as long as the browser does.
 */

/**
 * @template T
 * @param {string} path
 * @param {Options} options
 * @param {(response: Response) => Promise<T>} read
 */
export async function request(path, options, read) {
  const { query, headers, body, token = currentToken(), signal, timeoutMs = READ_TIMEOUT_MS } = options;
  const signals = [signal, timeoutMs > 0 ? AbortSignal.timeout(timeoutMs) : undefined];
  try {
    const response = await fetch(withQuery(path, query), {
      method: body ? "POST" : "GET",
      headers: {
        ...headers,
        Authorization: `Bearer ${token}`,
        ...(body ? { "Content-Type": "application/json" } : {}),
      },
      body: body ? JSON.stringify(body) : undefined,
      cache: "no-store",
      signal: AbortSignal.any(signals.filter((each) => each !== undefined)),
    });
    if (UNAVAILABLE_STATUSES.includes(response.status)) throw unanswered();
    connection.dispatchEvent(new Event("reachable"));
    if (response.status === 401 && token === currentToken()) connection.dispatchEvent(new Event("unauthorized"));
    if (!response.ok) throw await refusal(response);
    return await read(response);
  } catch (error) {
    signal?.throwIfAborted();
    throw error instanceof ApiError ? error : unanswered();
  }
}

/**
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function fetchJson(path, options = {}) {
  const text = await request(path, options, (response) => response.text());
  try {
    return JSON.parse(text);
  } catch {
    throw new Error("The answer is not JSON. A proxy may be asking you to sign in, so reload the page.");
  }
}

/** @param {string} run */
export function runPath(run) {
  return `v1/runs/${encodeURIComponent(run)}`;
}

/**
 * @param {string} run
 * @param {AbortSignal} signal
 * @returns {Promise<Status>}
 */
export function fetchStatus(run, signal) {
  return fetchJson(runPath(run), { signal });
}

/**
 * Leaving the page does not abort this.
 * @param {string} path
 * @param {Record<string, unknown>} body
 * @returns {Promise<Status>}
 */
export function post(path, body) {
  // An upload takes as long as the network needs.
  return fetchJson(path, { body, timeoutMs: body.attachments ? 0 : WRITE_TIMEOUT_MS });
}

/**
 * @param {string} run
 * @param {Op} op
 */
export function sendOp(run, op) {
  return post(`${runPath(run)}/ops`, op);
}
