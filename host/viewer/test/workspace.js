// Has the CLI make runs that record their working folder, and reads what a page shows of their files.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cliIn } from "../../../guest-abi/js/test/cli.js";
import { calling, tempFolder } from "../../../guest-abi/js/test/shop.js";

export const DONE = { role: "assistant", content: "Done." };

export function shell(command) {
  return calling(["shell", { command }]);
}

/** An agent that works in a folder with these `files`. `settings` and `workspace` are lines of its agent file. */
export function agentIn(t, { files, replies, childReplies = [], settings = "", workspace = "" }) {
  const folder = tempFolder(t);
  const cli = cliIn(folder);
  const write = (name, content) => writeFileSync(join(folder, "repo", name), content);
  mkdirSync(join(folder, "repo"));
  for (const [name, content] of Object.entries(files)) write(name, content);
  const agent = `
mode = "auto"
builtins = ["shell", "spawn", "wait"]
model = { provider = "script", script = "replies.jsonl" }
${settings}

[workspace]
folder = "repo"
snapshots = true
${workspace}
`;
  writeFileSync(join(folder, "agent.toml"), agent);
  writeFileSync(join(folder, "no-snapshots.toml"), agent.replace("snapshots = true", "snapshots = false"));
  const script = (lines) => lines.map((reply) => `${JSON.stringify(reply)}\n`).join("");
  writeFileSync(join(folder, "replies.jsonl"), script(replies));
  writeFileSync(join(folder, "replies.child.jsonl"), script(childReplies));
  return {
    cli,
    write,
    start: (exitCode = 0) => cli.exiting(exitCode)("run", "agent.toml", "Get to work.", "--name", "work"),
    exported() {
      cli("export", "work", "-o", "work.car");
      return readFileSync(join(folder, "work.car"));
    },
    /** The `files` of each step that has them in `reseal log --json`. */
    logged: (ref = "work") =>
      Object.fromEntries(cli("log", ref).flatMap(({ step, files }) => (files ? [[step, files]] : []))),
  };
}

const CHANGED_BY = {
  "Files changed before this step by a person, or another program": "person",
  "Files changed by this call": "call",
  "Files changed by this call, or by another child": "call_or_sibling",
  "Files changed by the check": "check",
  "Files changed by the children": "children",
  "Files changed by this call, or by a person while it was unknown": "call_or_person",
};

/** Opens every diff, and returns the files of each step in the form of `reseal log --json`. */
export function shownFiles(page) {
  return page.evaluate(async (changedBy) => {
    const all = (selector, within = document) => [...within.querySelectorAll(selector)];
    for (
      let next;
      (next = all('.files :is(button.more:not([hidden]), details:not([open])), .files[aria-busy="true"]')).length;
    ) {
      for (const it of next) (it.querySelector(":scope > summary") ?? it).click();
      await new Promise((resolve) => setTimeout(resolve, 20));
    }
    const textOf = (node) => {
      if (node.matches?.(".unseen")) return String.fromCodePoint(parseInt(node.textContent.slice(2), 16));
      return node.data ?? [...node.childNodes].map(textOf).join("");
    };
    const changeOf = (file) => {
      const [kind, path, note] = all(".kind, .path, .note", file).map(textOf);
      const diff = all(".line .text", file)
        .map((line) => `${textOf(line)}\n`)
        .join("");
      return { path, change: kind.toLowerCase().replace(" ", "_"), ...(diff && { diff }), ...(note && { note }) };
    };
    const filesOf = (view) => {
      const heading = view.firstChild.textContent;
      const count = Number(heading.match(/^([\d,]+) files? recorded$/)?.[1].replaceAll(",", ""));
      const isUnrecorded = heading === "Files are not recorded from this step on";
      const origin = isUnrecorded
        ? { unrecorded: true }
        : heading in changedBy
          ? { by: changedBy[heading] }
          : { count };
      return [view.closest(".entry").firstChild.textContent, { ...origin, changes: all(".file", view).map(changeOf) }];
    };
    return Object.fromEntries(all(".files:not([hidden])").map(filesOf));
  }, CHANGED_BY);
}
