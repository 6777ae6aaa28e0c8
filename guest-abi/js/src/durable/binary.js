// Finds the `reseal` binary, which holds the store of durable runs.

import { accessSync, constants, existsSync, statSync } from "node:fs";
import path from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";

import { ResealError } from "../error.js";

const PLATFORM = `${process.platform}-${process.arch}`;

const HOW_TO_GET_ONE =
  "Install the npm package of a Reseal release for your platform, which includes the binary. " +
  "Or build it with `cargo install --locked --path host` in a clone of Reseal, " +
  "and put it on PATH or set RESEAL_BIN to its path.";

/**
 * The absolute path of the binary: `RESEAL_BIN`, else the one installed with this package, else the first on PATH.
 * @returns {string}
 */
export function findBinary() {
  const chosen = process.env.RESEAL_BIN;
  if (chosen) {
    // Falling back would silently run a binary that the user did not choose.
    return checked(chosen, "RESEAL_BIN", "Set it to the path of the reseal binary, or unset it.");
  }
  const installed = path.join(path.dirname(fileURLToPath(import.meta.url)), "..", "..", "bin", PLATFORM, "reseal");
  if (existsSync(installed)) {
    return checked(installed, "the binary of this package", "Install the package again.");
  }
  const folders = (process.env.PATH ?? "").split(path.delimiter).filter((folder) => folder !== "");
  const onPath = folders.map((folder) => path.resolve(folder, "reseal")).find((file) => problemWith(file) === null);
  if (onPath) return onPath;
  throw new ResealError(
    "no_binary",
    `durable runs need the reseal binary, but this package has none for ${PLATFORM} and none is on PATH. ` +
      HOW_TO_GET_ONE,
  );
}

/**
 * @param {string} file
 * @param {string} source
 * @param {string} advice
 */
function checked(file, source, advice) {
  const problem = problemWith(file);
  if (problem === null) return path.resolve(file);
  throw new ResealError("no_binary", `${source} is ${JSON.stringify(file)}, which ${problem}. ${advice}`);
}

/**
 * Why a file cannot be run, or null if it can.
 * @param {string} file
 */
function problemWith(file) {
  if (!existsSync(file)) return "does not exist";
  if (!statSync(file).isFile()) return "is not a file";
  try {
    accessSync(file, constants.X_OK);
    return null;
  } catch {
    return "is not executable";
  }
}
