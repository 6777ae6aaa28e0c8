// Runs the `reseal` command that RESEAL_BIN names.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";

const { RESEAL_BIN } = process.env;

/** Why a test that needs the command is skipped, or false. */
export const NO_CLI = !RESEAL_BIN && "RESEAL_BIN is not set";

/** The command at work in a folder. It gives what `--json` printed, once it has exited as expected. */
export function cliIn(cwd) {
  const env = { ...process.env, RESEAL_STORE: "store", RESEAL_MODE: undefined };
  const exiting =
    (code) =>
    (...words) => {
      const { status, stdout, stderr, error } = spawnSync(RESEAL_BIN, [...words, "--json"], { cwd, env });
      assert.equal(status, code, `reseal ${words.join(" ")}: ${error ?? stderr}`);
      return JSON.parse(stdout);
    };
  return Object.assign(exiting(0), { exiting });
}
