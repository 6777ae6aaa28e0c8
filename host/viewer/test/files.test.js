import assert from "node:assert/strict";
import { test } from "node:test";
import { applyPatch } from "diff";
import { calling, cidOf, edited, reseal, structured } from "../../../guest-abi/js/test/shop.js";
import { unifiedDiff } from "../src/unified-diff.js";
import { open, overflowsSideways, pageTest, screenshot, steps, verdicts } from "./browser.js";
import { DONE, agentIn, shell, shownFiles } from "./workspace.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const numbered = (count) => Array.from({ length: count }, (_, at) => `line ${at + 1}\n`).join("");

/** Opens the page of an agent's run, and checks that it shows the files that the log lists. */
async function openAndCompare(t, agent, options) {
  const page = await open(t, agent.exported(), options);
  await verdicts(page);
  const logged = agent.logged();
  assert.deepEqual(await shownFiles(page), logged);
  return { page, logged };
}

/** A run with one of most kinds of change. A person edits the folder before step 9. */
function busyAgent(t, settings) {
  const agent = agentIn(t, {
    settings,
    workspace: "file_bytes = 5000",
    files: {
      "list.txt": numbered(150),
      "price.py": "def total(prices):\n    return sum(prices) - 1\n",
      "build.sh": "make\n",
      "old.txt": "a private remark\n",
      "windows.txt": "one\ntwo\n",
      "large.log": "x".repeat(5001),
      becomes_link: "list.txt",
    },
    replies: [
      shell(`sed -i 's/ - 1//' price.py; sed -i '2d; 9s/$/!/; 17s/$/!/; 150s/$/${" and so on".repeat(20)}/' list.txt`),
      shell(`chmod +x build.sh; rm old.txt; mkdir empty; touch blank; mkfifo pipe; ln -sf list.txt becomes_link
        printf 'a\\0b' > zero.bin; printf '\\377' > latin.bin; printf 'one\\r\\ntwo' > windows.txt; seq 250 > long.txt
        echo small > large.log; seq 5000 > price.py; printf '\\357\\273\\277marked\\n' > "$(printf 'bad\\377name')"
        echo '</script>${MARKUP}\u202e' > '${MARKUP}\n\u202e.txt'; touch \uff5e \u{1f35e}`),
      shell("touch list.txt"),
      DONE,
      shell("rmdir empty; rm pipe; chmod -x build.sh"),
      DONE,
    ],
  });
  agent.start();
  agent.write("secret-plan.txt", "Written by a person.\n");
  agent.cli("send", "work", "Tidy up.");
  return agent;
}

pageTest("each step shows the files that the log lists, as text", async (t) => {
  const { page, logged } = await openAndCompare(t, busyAgent(t));
  const origins = Object.entries(logged).map(([step, { by, count }]) => `${step} ${by ?? count}`);
  assert.deepEqual(origins, ["1 6", "3 call", "5 call", "9 person", "11 call"]);
  assert.equal((await verdicts(page))[0], "Verified in this browser");
  assert.equal(await page.locator("img").count(), 0);
  assert.ok((await page.locator(".path").allTextContents()).includes(`${MARKUP}U+000AU+202E.txt`));
});

pageTest("the search and the filter find changed files", async (t) => {
  const page = await open(t, busyAgent(t).exported());
  await verdicts(page);
  await page.selectOption("#topic", "files");
  assert.deepEqual(await steps(page), [1, 3, 5, 9, 11]);
  await page.selectOption("#topic", "");
  await page.fill("#search", "secret-plan");
  assert.deepEqual(await steps(page), [9]);
  await page.fill("#search", "+234");
  assert.deepEqual(await steps(page), [5]);
  assert.equal(await page.textContent("#step-5 .path"), "long.txt");
  assert.equal(await page.innerText("#step-5 .diff mark"), "+234");
});

pageTest("diffs fit a phone, and have their own colours in the dark", async (t) => {
  const bundle = busyAgent(t).exported();
  const colours = new Set();
  for (const [colorScheme, width] of [
    ["light", 1280],
    ["dark", 360],
  ]) {
    const page = await open(t, bundle, { colorScheme, viewport: { width, height: 900 } });
    await verdicts(page);
    await screenshot(page, `files-${colorScheme}`);
    await shownFiles(page);
    assert.equal(await overflowsSideways(page), false);
    const clipped = (views) => views.filter((view) => view.scrollWidth > view.clientWidth).length;
    assert.equal(await page.locator(".file, .file .text").evaluateAll(clipped), 0);
    for (const tag of ["ins", "del"]) {
      colours.add(
        await page
          .locator(`.diff ${tag}`)
          .first()
          .evaluate((line) => getComputedStyle(line).backgroundColor),
      );
    }
  }
  assert.equal(colours.size, 4);
});

pageTest("erased names and contents are marked as in the log", async (t) => {
  const agent = busyAgent(t, "erasable = true");
  for (const text of ["a private remark", "secret-plan", "zero.bin", "latin.bin", "large.log"]) {
    agent.cli("erase", "work", "--matching", text, "--yes");
  }
  const { logged } = await openAndCompare(t, agent);
  assert.equal(logged[9].changes[0].path, "[erased]");
  assert.equal(logged[5].changes.find(({ path }) => path === "old.txt").note, "a version of it was erased");
});

pageTest("a check and an unknown call are credited as in the log", async (t) => {
  const agent = agentIn(t, {
    settings: `
      check = ["sh", "-c", "echo passed > report.txt"]
      tools = [{ name = "crash", description = "Dies.", command = ["sh", "-c", "kill -9 $$"] }]`,
    files: { "a.txt": "a\n" },
    replies: [calling(["crash"]), DONE],
  });
  agent.start(3);
  agent.write("a.txt", "b\n");
  agent.cli("resolve", "work", "2.0", "--result", "It ran.");
  const { logged } = await openAndCompare(t, agent);
  assert.deepEqual(
    Object.values(logged).map(({ by }) => by),
    [undefined, "call_or_person", "check"],
  );
});

pageTest("a child's changes show at its end, and at its own step", async (t) => {
  const agent = agentIn(t, {
    files: { "a.txt": "a\n" },
    replies: [calling(["spawn", { task: "Edit it." }], ["wait"]), DONE],
    childReplies: [shell("echo b > a.txt"), DONE],
  });
  agent.start();
  const { page, logged } = await openAndCompare(t, agent);
  assert.equal(logged[3].by, "children");
  await page.getByText("Show the child's steps").click();
  await page.getByText("back to its parent").waitFor();
  const childRoot = reseal.read(agent.exported()).steps[3].checkpoint.event.child.root;
  const loggedInChild = agent.logged(childRoot);
  assert.deepEqual(await shownFiles(page), loggedInChild);
  assert.equal(Object.values(loggedInChild).at(-1).by, "call_or_sibling");
});

pageTest("a run says where its snapshots stop, and counts its files where they start again", async (t) => {
  const agent = agentIn(t, { files: { "a.txt": "a\n" }, replies: [DONE, DONE, DONE] });
  agent.start();
  for (const file of ["no-snapshots.toml", "agent.toml"]) {
    agent.cli("amend", "work", "--agent", file);
    agent.cli("send", "work", "Again.");
  }
  const { page, logged } = await openAndCompare(t, agent);
  assert.equal((await verdicts(page))[0], "Verified in this browser");
  assert.deepEqual(
    Object.values(logged).map(({ count, unrecorded }) => count ?? unrecorded),
    [1, true, 1],
  );
});

pageTest("a step compares 32 MiB, and no more", async (t) => {
  const command = "head -c 32M /dev/zero > a.bin; echo > b.txt";
  const agent = agentIn(t, { files: {}, workspace: "file_bytes = 40_000_000", replies: [shell(command), DONE] });
  agent.start();
  const { logged } = await openAndCompare(t, agent);
  const notes = logged[3].changes.map(({ note }) => note);
  assert.deepEqual(notes, [
    "it is not UTF-8 text (0 → 33554432 bytes)",
    "there is too much text to compare (0 → 1 bytes)",
  ]);
});

pageTest("a tree of 10,000 files draws only the diffs that are asked for", async (t) => {
  const files = Object.fromEntries(Array.from({ length: 10_000 }, (_, at) => [`${at}.txt`, `file ${at}\n`]));
  const agent = agentIn(t, { files, replies: [shell("echo edited >> 77.txt"), shell("rm *.txt"), DONE] });
  agent.start();
  const bundle = agent.exported();
  const page = await open(t, bundle);
  const started = performance.now();
  const report = (what) => t.diagnostic(`${what} after ${Math.round(performance.now() - started)} ms`);
  assert.equal(await page.textContent("#step-3 .diff ins"), "+edited");
  report("one edit is shown");
  await page.getByText("10,000 files recorded").waitFor();
  await page.getByText("Show more (9,950 files left)").waitFor();
  report("10,000 removals are listed");
  assert.equal((await verdicts(page))[0], "Verified in this browser");
  report("the run is verified");
  assert.equal(await page.locator("#step-5 .file").count(), 50);
  assert.equal(await page.locator("#step-5 .diff").count(), 0);
  await page.click("#step-5 .file summary");
  assert.equal(await page.textContent("#step-5 .diff del"), "-file 0");
  await page.fill("#search", "file 9999");
  assert.deepEqual(await steps(page), [5]);
  assert.equal(await page.textContent("#step-5 .diff mark"), "file 9999");
});

/** Each makes the root of an unsound tree. `add` puts a node in the bundle, and `payload` a text. */
const UNSOUND_TREES = {
  "occurs twice": ({ add }) => {
    let node = add({ entries: [] });
    for (let depth = 0; depth < 60; depth++) node = add({ branches: { 0: node, 1: node } });
    return node;
  },
  "a path has more than 4096 bytes": ({ add, payload }) =>
    add({ entries: [{ path: payload("p".repeat(4097)), item: "folder" }] }),
  "a part of the tree is unrecorded": ({ add }) => add({ branches: { 0: add("unrecorded") } }),
  "is not a part of a tree of files": ({ add, payload }) => add({ entries: [{ path: payload("p"), item: "device" }] }),
};

pageTest("an unsound tree is refused, and the other steps are still shown", async (t) => {
  const agent = agentIn(t, { files: { "a.txt": "a\n" }, replies: [shell("echo b > a.txt"), DONE] });
  agent.start();
  const bundle = agent.exported();
  for (const [problem, makeTree] of Object.entries(UNSOUND_TREES)) {
    const swap = edited(bundle, (car) => {
      const keep = (block) => car.blocks.push(block) && block.cid;
      const add = (node) => keep(structured(node));
      const payload = (text) => [
        keep({ cid: cidOf(0x55, Buffer.from(text)), bytes: Buffer.from(text) }),
        text.length,
        0,
      ];
      const tree = makeTree({ add, payload });
      car.forge((checkpoint) => (checkpoint.workspace = checkpoint.event.reply.workspace = tree));
    });
    const page = await open(t, bundle, { swap });
    await verdicts(page);
    assert.match(await page.textContent("#step-4 .files .absent"), new RegExp(`^Not shown: .*${problem}`));
    assert.equal(await page.textContent("#step-3 .diff ins"), "+b");
  }
});

test("a diff that takes too long is rough, and still right", () => {
  const lines = numbered(50_000).split(/(?<=\n)/);
  const [before, after] = [lines, lines.toReversed()].map((middle) => `first\n${middle.join("")}last\n`);
  const hunks = unifiedDiff(before, after);
  assert.ok(hunks.startsWith("@@ -1,50002 +1,50002 @@\n first\n-line 1\n"));
  assert.equal(applyPatch(before, hunks), after);
});
