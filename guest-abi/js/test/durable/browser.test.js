// Durable runs need Node, and must stay out of what a browser loads.

import assert from "node:assert/strict";
import { isBuiltin } from "node:module";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

/** Bundles all of the package's exports, and gives their names and the modules of Node that the bundle imports. */
function bundleFor(platform) {
  const stdin = { contents: 'export * from "reseal";', resolveDir: fileURLToPath(new URL(".", import.meta.url)) };
  const { metafile } = buildSync({ stdin, platform, bundle: true, format: "esm", metafile: true, write: false });
  const [{ exports, imports }] = Object.values(metafile.outputs);
  return {
    exports,
    builtIns: imports.map(({ path }) => path).filter(isBuiltin),
    sources: Object.keys(metafile.inputs),
  };
}

test("a browser's bundle imports nothing from Node", () => {
  const { exports, builtIns, sources } = bundleFor("browser");
  assert.ok(exports.includes("Reseal"));
  assert.deepEqual(builtIns, []);
  assert.deepEqual(
    sources.filter((path) => /src\/(durable|ai)\//.test(path)),
    [],
  );
});

test("Node's bundle adds durable runs, and does not need the AI SDK", () => {
  const { exports, builtIns, sources } = bundleFor("node");
  assert.deepEqual(
    bundleFor("browser").exports.filter((name) => !exports.includes(name)),
    [],
  );
  assert.ok(exports.includes("durable") && builtIns.includes("node:child_process"));
  assert.deepEqual(
    sources.filter((path) => path.includes("node_modules")),
    [],
  );
});
