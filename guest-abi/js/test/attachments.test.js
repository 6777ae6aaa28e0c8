// Images and PDFs on inputs and results. vectors/hosts/ covers how they are spliced.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { readAttachment } from "../src/node.js";
import { SHOP, calling, edited, reseal, tempFolder } from "./shop.js";

const bytes = (text) => Buffer.from(text, "latin1");
const PNG = bytes("\x89PNG\r\n\x1a\n\xff");
const PDF = bytes("%PDF-1.7");
const url = (mediaType, data) => `data:${mediaType};base64,${data.toString("base64")}`;
const lastContent = (run) => run.context().messages.at(-1).content;

test("the bytes decide the type", () => {
  for (const [data, mediaType] of [
    [PNG, "image/png"],
    [bytes("\xff\xd8\xff"), "image/jpeg"],
    [bytes("GIF87a"), "image/gif"],
    [bytes("GIF89a"), "image/gif"],
    [bytes("RIFF\n\xff\0\0WEBP"), "image/webp"],
  ]) {
    const run = reseal.start(SHOP);
    run.input("", { attachments: [{ data, name: "wrong.pdf" }] });
    assert.deepEqual(lastContent(run), [{ type: "image_url", image_url: { url: url(mediaType, data) } }]);
  }
});

test("anything else is refused", () => {
  const run = reseal.start(SHOP);
  const attaching = (attachments) => () => run.input("Look.", { attachments });
  for (const text of ["", "\x89PNG\r\n\x1a", "GIF88a", "RIFF\0\0\0\0WAVE", "<svg/>", " %PDF-"]) {
    assert.throws(attaching([PNG, bytes(text)]), { kind: "event", message: /number 2 is not a PNG/ });
  }
  assert.throws(attaching(["photo.png"]), /readAttachment/);
  assert.throws(attaching(PNG), /must be an array/);
  assert.equal(run.step, 0);
});

test("a path gives only its last name", async (t) => {
  const path = join(tempFolder(t), "the bill.pdf");
  writeFileSync(path, PDF);
  for (const given of [path, pathToFileURL(path)]) {
    assert.deepEqual(await readAttachment(given), { data: PDF, name: "the bill.pdf" });
  }
});

function withFiles() {
  const run = reseal.start({ ...SHOP, erasable: true, context_tokens: 100_000 });
  run.input("Look.", { attachments: [PNG] });
  run.reply(calling(["stock"]));
  run.result("2.0", "Found.", { attachments: [{ data: PDF, name: "bill.pdf" }] });
  return run;
}

test("files are salted, and travel in a bundle", async () => {
  const run = withFiles();
  const [{ data, name }] = reseal.read(run.export()).checkpoint(run.root).event.result.attachments;
  assert.deepEqual([data[2], name[2]], [16, 16]);
  run.feed("overflow");
  run.reply({ content: "We looked." });
  const copy = await reseal.open(run.export());
  assert.deepEqual(copy.transcript(), run.transcript());
  assert.equal(lastContent(copy).at(-1).image_url.url, url("image/png", PNG));
});

test("a file, its name or its call may be erased", async () => {
  const bundle = withFiles().export();
  const without = async (text) => {
    const erased = edited(bundle, (car) => car.erase(text));
    return lastContent(await reseal.open(erased, { allowErased: true }));
  };
  assert.deepEqual((await without("%PDF"))[1], { type: "text", text: "[erased]" });
  assert.equal((await without("bill.pdf"))[1].file.filename, "document.pdf");
  const [{ text }, { file }] = await without("id_stock");
  assert.equal(text, "The result of a call that is no longer on record:\nFound.");
  assert.equal(file.file_data, url("application/pdf", PDF));
});
