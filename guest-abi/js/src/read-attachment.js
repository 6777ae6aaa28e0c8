// Reads an attachment from the file system, which only Node has.

import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import { fileURLToPath } from "node:url";

/**
 * Reads an image or a PDF for `input` or `result`. It is named after the file, without the folders.
 * @param {string | URL} path
 * @returns {Promise<{data: Uint8Array, name: string}>}
 */
export async function readAttachment(path) {
  const data = await readFile(path);
  return { data, name: basename(path instanceof URL ? fileURLToPath(path) : path) };
}
