// Draws the files that a step changed.

/** @import { FileChange } from "./file-changes.js" */
/** @import { StepFiles } from "./step-files.js" */
/** @import { Story } from "./story.js" */
import { inSlices } from "reseal/slices.js";
import { append, element, fill, folded } from "./dom.js";
import { counted, words } from "./format.js";
import { someRows } from "./rows.js";
import { matchingFiles } from "./search.js";
import { longText, marked, markedName } from "./text.js";
import { linesOf } from "./unified-diff.js";

// A step within both limits has its diffs open. Any other diff is computed only when someone opens it.
const OPEN_FILES_MAX = 5;
const OPEN_BYTES_MAX = 100_000;
const DIFF_ROWS = { atOnce: 100, noun: "line" };

const HEADINGS = {
  person: "Files changed before this step by a person, or another program",
  call: "Files changed by this call",
  call_or_sibling: "Files changed by this call, or by another child",
  program: "Files changed while the program ran",
  check: "Files changed by the check",
  children: "Files changed by the children",
  call_or_person: "Files changed by this call, or by a person while it was unknown",
};
const TONES = { added: "good", changed: "tool", removed: "bad", left_out: "warn" };
const LINE_SELECTORS = new Map([
  ["+", "ins.line.good"],
  ["-", "del.line.bad"],
  [" ", "div.line"],
]);

/**
 * @param {string} line
 * @param {RegExp} [pattern]
 */
function lineView(line, pattern) {
  // A changed line keeps its CR, which is then spelt out, because that may be all that changed.
  const text = line.replace(line.startsWith(" ") ? /\r?\n$/ : /\n$/, "");
  return element(LINE_SELECTORS.get(line[0]) ?? "div.line.quiet", longText("code", text, pattern));
}

/**
 * A long diff starts just before its first match.
 * @param {string} hunks
 * @param {RegExp} [pattern]
 */
function diffView(hunks, pattern) {
  const lines = linesOf(hunks);
  const found = pattern ? lines.findIndex((line) => pattern.test(line)) : -1;
  const including = found < DIFF_ROWS.atOnce ? 0 : Math.max(DIFF_ROWS.atOnce, found - 1);
  return element(
    "div.diff",
    someRows(lines, (line) => lineView(line, pattern), { ...DIFF_ROWS, including }),
  );
}

/**
 * @param {FileChange} fileChange
 * @param {boolean} isOpen
 * @param {RegExp} [pattern]
 */
function fileChangeView({ path, change, diff, note }, isOpen, pattern) {
  const title = [
    element(`span.kind.${TONES[change]}`, words(change)),
    " ",
    element("bdi.path", markedName(path, pattern)),
    note && " ",
    note && element("span.note", marked(note, pattern)),
  ];
  if (!diff) return element("div.file", element("p", title));
  return element(
    "div.file",
    folded(title, () => diffView(diff.hunks(), pattern), { isOpen }),
  );
}

/** @param {FileChange[]} changes */
function isSmall(changes) {
  const bytes = changes.reduce((sum, { diff }) => sum + (diff?.comparedBytes ?? 0), 0);
  return changes.length <= OPEN_FILES_MAX && bytes <= OPEN_BYTES_MAX;
}

/**
 * @param {Element} view
 * @param {StepFiles} files
 * @param {Set<FileChange>} matches These come first, so that none is hidden far down a long list.
 * @param {RegExp} [pattern]
 */
function showFiles(view, { by, count = 0, changes, problem, unrecorded }, matches, pattern) {
  if (problem) return fill(view, element("p.label", "Files"), longText("absent", `Not shown: ${problem}`));
  if (unrecorded) return fill(view, element("p.label.warn", "Files are not recorded from this step on"));
  view.classList.add(by === "person" ? "person" : by === "call_or_person" ? "warn" : "plain");
  fill(view, element("p.label", by ? HEADINGS[by] : `${counted(count, "file")} recorded`));
  const open = new Set(isSmall(changes) ? changes : [...matches].slice(0, OPEN_FILES_MAX));
  const ordered = [...matches, ...changes.filter((change) => !matches.has(change))];
  const rows = someRows(ordered, (change) => fileChangeView(change, open.has(change), pattern), { noun: "file" });
  append(view, rows);
}

/**
 * A small change is drawn before this returns. A large one is read in slices, and drawn when it is ready.
 * @param {Story} story
 * @param {number} at
 * @param {RegExp} [pattern]
 */
export function filesView(story, at, pattern) {
  const view = element("div.files", element("p.quiet", "Reading the files…"));
  function* read() {
    view.ariaBusy = "true";
    const files = yield* story.files(at);
    if (files) showFiles(view, files, new Set(yield* matchingFiles(files, pattern)), pattern);
    view.hidden = !files;
    view.ariaBusy = "false";
  }
  inSlices(read());
  return view;
}
