// Sends the lines of a session, and handles the outcomes that any of them may have.

import { setTimeout as sleep } from "node:timers/promises";
import { Drive } from "./drive.js";
import { Diverged, Waiting } from "./errors.js";

/**
 * Opens a session, and gives its number and the child that holds it.
 * @param {string} store
 * @param {object} opening The keys of the `open` op.
 * @returns {Promise<{drive: Drive, id: number}>}
 */
export async function openSession(store, opening) {
  for (;;) {
    const drive = Drive.for(store);
    const wasRunning = drive.hasAnswered;
    try {
      const { session } = await exchange(drive, { op: "open", ...opening });
      return { drive, id: session };
    } catch (error) {
      // The child may have died while it was idle, too recently for that to be noticed.
      if (!wasRunning || !drive.hasEnded) throw error;
    }
  }
}

/**
 * Sends a line until its outcome is other than `again`.
 * @param {Drive} drive
 * @param {object} line
 */
export async function exchange(drive, line) {
  for (;;) {
    const answer = await exchangeOnce(drive, line);
    if (answer.outcome !== "again") return answer;
    await sleep(answer.after_ms);
  }
}

/**
 * Sends a line, and throws the outcomes that stop a program.
 * @param {Drive} drive
 * @param {object} line
 */
export async function exchangeOnce(drive, line) {
  const answer = await drive.send(line);
  if (answer.outcome === "waiting") throw new Waiting(answer.message, answer.status);
  if (answer.outcome === "diverged") throw new Diverged(answer.message, answer);
  return answer;
}
