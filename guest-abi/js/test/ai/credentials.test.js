// Which settings are credentials. The Python package is tested against the same table.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { withoutCredentials } from "../../src/ai/credentials.js";
import { describeRequest } from "../../src/ai/request.js";

const TABLE = JSON.parse(readFileSync(new URL("../../../credentials.json", import.meta.url), "utf8"));

function atEachDepth(members) {
  return { ...members, extraBody: { ...members, servers: [members] } };
}

function recordedFields(options) {
  return describeRequest({ provider: "mock", modelId: "m" }, { prompt: [], ...options }, { stream: false }).fields;
}

test("a credential is left out at any depth", () => {
  for (const name of TABLE.credentials) {
    assert.deepEqual(withoutCredentials(atEachDepth({ [name]: "hunter2", seed: 7 })), atEachDepth({ seed: 7 }));
  }
});

test("a setting is kept", () => {
  for (const name of TABLE.settings) {
    assert.deepEqual(withoutCredentials(atEachDepth({ [name]: 7 })), atEachDepth({ [name]: 7 }));
  }
});

test("a property of a schema is kept", () => {
  for (const name of TABLE.credentials) {
    const schema = { type: "object", properties: { [name]: { type: "string" } }, required: [name] };
    assert.deepEqual(withoutCredentials({ format: schema }), { format: schema });
  }
});

for (const { name, given, recorded = given } of TABLE.cases) {
  test(name, () => assert.deepEqual(withoutCredentials(given), recorded));
}

test("a provider's options are kept whatever the provider is called", () => {
  const { providerOptions } = recordedFields({ providerOptions: { litellmProxy: { seed: 7, password: "hunter2" } } });
  assert.deepEqual(providerOptions, { litellmProxy: { seed: 7 } });
});

test("a credential in an instance of a class is left out", () => {
  class Server {
    label = "bank";
    apiKey = "hunter2";
  }
  const { tools } = recordedFields({ tools: [{ type: "provider", args: new Server() }] });
  assert.deepEqual(tools, [{ type: "provider", args: { label: "bank" } }]);
});
