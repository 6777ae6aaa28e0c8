// The example in examples/durable/vercel-ai, installed in a test's folder.

import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const here = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export const EXAMPLE = here("../../examples/durable/vercel-ai");

/** Copies the example into a folder, and links this package and the example's dependencies there. */
export function installExample(folder) {
  for (const file of ["package.json", "plain.js", "durable.js"]) cpSync(join(EXAMPLE, file), join(folder, file));
  mkdirSync(join(folder, "node_modules/@ai-sdk"), { recursive: true });
  symlinkSync(here("."), join(folder, "node_modules/reseal"));
  const { dependencies } = JSON.parse(readFileSync(join(EXAMPLE, "package.json"), "utf8"));
  for (const name of Object.keys(dependencies)) {
    symlinkSync(here(`node_modules/${name}`), join(folder, "node_modules", name));
  }
}

/** The variables that send the example's requests to a mock. */
export function modelVariables(mock) {
  return { OPENAI_BASE_URL: mock.url, OPENAI_API_KEY: "dummy" };
}

/** The lines that the example's `pay` tool has written. */
export function payments(folder) {
  const file = join(folder, "payments.txt");
  return existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1) : [];
}
