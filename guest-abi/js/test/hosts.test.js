// Runs vectors/hosts/, as vectors/README.md says.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { decompress } from "fzstd";
import { Reseal } from "../src/index.js";
import { NO_CLI, cliIn } from "./cli.js";
import { reseal, tempFolder } from "./shop.js";
import { Case, read } from "./vectors.js";

const replies = read("hosts/replies.json");

function awaitingReply(host = reseal) {
  const run = host.start(replies.spec);
  run.input(replies.input);
  return run;
}

for (const { name, reply, refused, finish, usage, root } of replies.cases) {
  test(`replies/${name}`, () => {
    const { message, ...details } = reply;
    // A message may be given as an object or as its text.
    for (const given of [message, JSON.stringify(message, null, 2)]) {
      const run = awaitingReply();
      if (refused) {
        assert.throws(() => run.reply(given, details), { kind: refused });
        assert.equal(run.step, 1);
        continue;
      }
      run.reply(given, details);
      const sealed = reseal.read(run.export()).checkpoint(run.root).event.reply;
      assert.deepEqual([sealed.finish ?? "stop", sealed.usage ?? null], [finish, usage]);
      assert.equal(run.root, root);
    }
  });
}

const released = new URL("../../../vectors/format-1/bundles/", import.meta.url);

function guestOfRelease1() {
  const { blocks, manifest } = reseal.read(decompress(readFileSync(new URL("paid.car.zst", released))));
  const [cid] = manifest.guest;
  return blocks.get(cid);
}

const olderGuest = guestOfRelease1();

test("a guest of release 1 takes replies", async () => {
  const { reply, root } = replies.cases.find(({ name }) => name === "the reason eos");
  assert.equal(awaitingReply(await Reseal.load(olderGuest)).reply(reply.message, reply).root, root);
});

test("such a guest takes no files and no cache counts", async () => {
  const host = await Reseal.load(olderGuest);
  const attachments = [Buffer.from("GIF89a")];
  assert.throws(() => host.start({}).input("Look.", { attachments }), { kind: "event", message: /release 1/ });
  const { reply, root } = replies.cases.find(({ name }) => name === "input_tokens leaves out cached tokens");
  assert.equal(awaitingReply(host).reply(reply.message, reply).root, root);
});

test("such a guest says what it needs if the package's own cannot be loaded", async (t) => {
  const { compile } = WebAssembly;
  t.mock.method(WebAssembly, "compile", (bytes) => compile(bytes === olderGuest ? bytes : Buffer.from("<html>")));
  const run = awaitingReply(await Reseal.load(olderGuest));
  assert.throws(() => run.reply({ content: "Hi." }), { kind: "guest", message: /serve that file/ });
});

test("a total counts though it is no property of the usage itself", () => {
  const counts = { prompt_tokens: 100, completion_tokens: 20, total_tokens: 20_120 };
  const inherited = Object.create(counts);
  const rootWith = (usage) => awaitingReply().reply({ content: "Hi." }, { usage }).root;
  assert.equal(rootWith(inherited), rootWith(counts));
  assert.notEqual(rootWith(inherited), rootWith({ ...counts, total_tokens: 120 }));
});

test("usage may be an SDK's class, and hold what JSON cannot", () => {
  class Usage {
    nanoseconds = 12n;
    get prompt_tokens() {
      return 100;
    }
    get completion_tokens() {
      return 20;
    }
  }
  const { reply, root } = replies.cases.find(({ name }) => name === "usage with no total");
  assert.equal(awaitingReply().reply(reply.message, { usage: new Usage() }).root, root);
});

test("cached tokens are sealed and priced, even if they are no properties of their object", () => {
  const counts = { cached_tokens: 800, cache_write_tokens: 100 };
  for (const details of [counts, Object.create(counts)]) {
    const run = reseal.start({ price: { input: 2e6, output: 10e6, cache_read: 0.2e6, cache_write: 2.5e6 } });
    run.input("Hello.");
    const usage = { prompt_tokens: 1000, completion_tokens: 10, prompt_tokens_details: details };
    run.reply({ content: "Hi." }, { usage });
    const { event, spent } = reseal.read(run.export()).checkpoint(run.root);
    assert.deepEqual(event.reply.usage, { input: 1000, output: 10, cache_read: 800, cache_write: 100 });
    assert.equal(spent.cost, 710);
  }
});

test("an output schema is an object or its text", () => {
  const stamp = (schema) => reseal.define({ output_schema: schema }).definition;
  assert.equal(stamp({ type: "object" }), stamp('{"type": "object"}'));
  assert.equal(stamp(null), stamp(undefined));
  assert.notEqual(stamp({}), stamp(undefined));
});

test("a lone surrogate in a reply's text is sealed as the replacement character", () => {
  assert.equal(awaitingReply().reply('{"content": "\ud83e"}').text, "\ufffd");
});

for (const { name, spec, events, tools, messages, transcript = messages } of read("hosts/contexts.json")) {
  test(`contexts/${name}`, () => {
    const filler = new Case();
    const run = reseal.start(spec, filler.blocks);
    for (const event of events) {
      run.feed(filler.fill(event));
      // A run extends the plan that it read last, so reading at every step must change nothing.
      run.context();
    }
    assert.deepEqual(run.context(), { messages, tools });
    assert.deepEqual(run.transcript(), { messages: transcript, tools });
  });
}

test("only one character is dropped where a range splits it", () => {
  const run = reseal.start({ planes: [], limits: { result_bytes_shown: 1000 }, tools: replies.spec.tools });
  run.input("Look.");
  run.reply(replies.cases.find(({ name }) => name === "the reason tool_calls").reply.message);
  run.result("2.0", new Uint8Array(2000).fill(0x80));
  assert.equal(
    run
      .context()
      .messages.at(-1)
      .content.match(/\ufffd/g)?.length,
    1000 - 2 * 3,
  );
});

for (const name of readdirSync(released).filter((file) => file.endsWith(".car"))) {
  test(`${name} has the context and the transcript that the CLI shows`, { skip: NO_CLI }, (t) => {
    const [cli, path] = [cliIn(tempFolder(t)), fileURLToPath(new URL(name, released))];
    const { root, blocks, manifest } = reseal.read(readFileSync(path));
    const run = reseal.restore(root, blocks, { id: "any", erased: manifest.erased });
    assert.deepEqual(run.context(), cli("show", path, "--context"));
    if (manifest.first > 0) return;
    assert.deepEqual(run.transcript().messages, cli("export", path, "--format", "openai", "-o", "-").messages);
  });
}
