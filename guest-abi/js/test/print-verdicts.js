// Prints this package's verdict on each bundle that is named, one JSON object to a line.
// The Python package's tests compare these with their own and the command's.
//
//   node print-verdicts.js GUEST BUNDLE…

import { readFileSync } from "node:fs";
import { Reseal, ResealError } from "../src/index.js";

const [guest, ...bundles] = process.argv.slice(2);
const reseal = await Reseal.load(readFileSync(guest));
for (const path of bundles) {
  const verdict = await reseal.verify(readFileSync(path), { allowErased: true }).catch((error) => ({
    error: { kind: error instanceof ResealError ? error.kind : error.name, message: error.message },
  }));
  console.log(JSON.stringify(verdict));
}
