import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { SHOP, calling, edited, reseal } from "../../../guest-abi/js/test/shop.js";
import { open, overflowsSideways, pageTest, screenshot, steps, verdicts } from "./browser.js";

const PNG = readFileSync(new URL("../../../docs/viewer.png", import.meta.url));
const PDF = Buffer.from("%PDF-1.7 the bill");
const descriptions = (page, step) => page.locator(`#step-${step} .passage:has(> .label) .text`).allTextContents();

function withFiles() {
  const run = reseal.start({ ...SHOP, erasable: true, price: { input: 2e6, output: 10e6, cache_read: 0.2e6 } });
  run.input("Look.", { attachments: [{ data: PNG, name: "shelf.png" }] });
  const usage = { input_tokens: 100, cache_read_input_tokens: 800, cache_creation_input_tokens: 50, output_tokens: 10 };
  run.reply(calling(["stock"]), { usage });
  run.result("2.0", "Found.", { attachments: [{ data: PDF, name: "../bill.exe" }] });
  return run.export();
}

pageTest("an image is shown in place, and a PDF can be saved", async (t) => {
  const page = await open(t, withFiles(), { viewport: { width: 360, height: 900 } });
  assert.equal((await verdicts(page))[0], "Verified in this browser");
  const width = await page.locator("#step-1 img").evaluate((image) => image.decode().then(() => image.naturalWidth));
  assert.equal(width, PNG.readUInt32BE(16));
  assert.deepEqual(await descriptions(page, 1), [`shelf.png · image/png · ${PNG.length.toLocaleString("en")} bytes`]);
  assert.deepEqual(await descriptions(page, 3), ["../bill.exe · application/pdf · 17 bytes"]);
  assert.equal(await overflowsSideways(page), false);
  await screenshot(page, "attachments");

  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#step-3 a[download]")]);
  assert.equal(download.suggestedFilename(), "-bill-exe.pdf");
  assert.deepEqual(readFileSync(await download.path()), PDF);
  await page.fill("#search", "shelf.png");
  assert.deepEqual(await steps(page), [1]);
  const policy = await page.getAttribute('meta[http-equiv="Content-Security-Policy"]', "content");
  assert.match(policy, /; img-src blob:;/);
});

pageTest("an erased file or name is marked", async (t) => {
  const erased = edited(withFiles(), (car) => ["%PDF", "shelf.png"].forEach((text) => car.erase(text)));
  const page = await open(t, erased);
  await verdicts(page);
  assert.match((await descriptions(page, 1))[0], /^\[erased\] · image\/png/);
  assert.deepEqual(await descriptions(page, 3), ["../bill.exe · application/pdf · 17 bytes · [erased]"]);
  assert.equal(await page.locator("a[download]").count(), 0);
});

pageTest("a file's label is not trusted", async (t) => {
  const run = reseal.start(SHOP);
  const files = ["<svg/>", PDF, PNG.subarray(0, 8)];
  const attachments = files.map((data) => ({ data: run.put(data), media_type: "image/png" }));
  run.feed({ input: { text: run.put("Look."), attachments } });
  const page = await open(t, run.export());
  await page.getByText("cannot decode the image").waitFor();
  assert.deepEqual(await descriptions(page, 1), [
    "no image or PDF, but labelled image/png · 6 bytes",
    "application/pdf, but labelled image/png · 17 bytes",
    "image/png · 8 bytes",
  ]);
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.locator("a[download]").count(), 1);
});

pageTest("cached tokens are shown with a reply's usage, and in the sums", async (t) => {
  const page = await open(t, withFiles());
  await verdicts(page);
  assert.match(await page.innerText("#step-2"), /950 tokens in \(800 read from the cache, 50 written to the cache\)/);
  assert.match(await page.textContent(".totals"), /read from the cache800.*written to the cache50/);
});
