// The four verdicts, and what they leave open.

/** @import { Verdict } from "reseal" */
/** @import { Child } from "./dom.js" */
import { ResealError } from "reseal";
import { byId, controlById, element, fill, stepLink } from "./dom.js";
import { causeOf, counted, number } from "./format.js";
import { longText } from "./text.js";

const LINKS_MAX = 20;
const SHORT_OUTCOMES = { good: "Verified", warn: "Verified in part", bad: "Failed verification" };

/**
 * @param {string} name
 * @param {boolean | null} passed
 * @param {string} meaning
 */
function verdictView(name, passed, meaning) {
  const [tone, word] = passed === null ? ["plain", "Not checked"] : passed ? ["good", "✓ Yes"] : ["bad", "✗ No"];
  const view = element(`div.${tone}`, element("dt", name), element("dd", word), element("dd.quiet", meaning));
  return Object.assign(view, { id: `verdict-${name.toLowerCase()}` });
}

/**
 * @param {string} lead
 * @param {number[]} steps
 */
function stepList(lead, steps) {
  const links = steps.slice(0, LINKS_MAX).flatMap((step, at) => [at > 0 && ", ", stepLink(step)]);
  const rest = steps.length > LINKS_MAX && ` and ${number(steps.length - LINKS_MAX)} more`;
  return steps.length > 0 && [`${lead} ${steps.length > 1 ? "steps" : "step"} `, ...links, rest, "."];
}

/**
 * What keeps a run that has no fault from a clean verdict.
 * @param {Verdict} verdict
 */
function gapsOf({ erased, unchecked, first }) {
  return [
    erased.length > 0 &&
      `The bundle lacks ${counted(erased.length, "payload")}. Only its own word says they were erased.`,
    stepList("This page runs no wasm tool and has no erased payload, so it checked only the hashes of", unchecked),
    first > 0 && `History before step ${number(first)} is not here, so the state at that step is taken as given.`,
  ].filter(Boolean);
}

/**
 * @param {"good" | "warn" | "bad"} tone
 * @param {string} outcome
 * @param {string} [short]
 */
function conclude(tone, outcome, short = SHORT_OUTCOMES[tone]) {
  byId("progress").hidden = true;
  byId("verification").className = `panel ${tone}`;
  fill(byId("outcome"), outcome);
  // A link to a step scrolls past the verdicts, so the toolbar repeats them in short.
  byId("standing").className = tone;
  fill(byId("standing"), short);
}

/**
 * Says that there is no verdict, which must never read as damage.
 * @param {unknown} error What stopped the page, such as a lack of memory.
 */
export function showNoVerdict(error) {
  const isNewer = error instanceof ResealError && error.kind === "newer";
  const outcome = isNewer ? "This page is too old to verify the run" : "This browser could not load or verify the run";
  conclude("warn", outcome, "Not verified");
  fill(byId("findings"), [
    element("li.warn", longText("", causeOf(error))),
    element("li.plain", "That says nothing for or against the run. Use reseal verify on its bundle."),
  ]);
}

/**
 * @param {Verdict} verdict Found with claims of erasure allowed. They are reported here as gaps.
 * @param {number} signatures How many the bundle carries.
 */
export function showVerdict(verdict, signatures) {
  const { ok, root, intact, replayed, problems, divergence, amendments, observed, children } = verdict;
  const wanted = controlById("expected").value.trim();
  const expected = wanted ? wanted === root : null;
  const gaps = gapsOf(verdict);
  if (!ok || expected === false) conclude("bad", "Verification failed");
  else if (gaps.length > 0) conclude("warn", "Verified only in part");
  else conclude("good", "Verified in this browser");

  const unmatched = "Without it, invented events or a cut tail go unnoticed.";
  const signed = `It has ${counted(signatures, "signature")}. Use reseal verify --signers.`;
  fill(byId("verdicts"), [
    verdictView("Intact", intact, "Each block matches its hash and size."),
    verdictView("Replayed", intact ? replayed : null, "Each step follows from its event."),
    verdictView(
      "Expected",
      expected,
      wanted ? "The head is the root that you gave." : `Give a root below. ${unmatched}`,
    ),
    verdictView("Signed", null, signatures > 0 ? signed : "The bundle has no signature."),
  ]);
  /** @type {(tone: string) => (finding: Child | Child[]) => Child} */
  const item = (tone) => (finding) => finding && element(`li.${tone}`, finding);
  fill(
    byId("findings"),
    problems.map((problem) => longText("", problem)).map(item("bad")),
    item("bad")(divergence && stepList("Nothing can be trusted from", [divergence.step])),
    gaps.map(item("warn")),
    item("plain")(stepList("The definition was amended at", amendments)),
    item("plain")(children > 0 && `Replay covered ${counted(children, "child run")} too.`),
    item("plain")(observed > 0 && `${counted(observed, "step")} only observed a conversation: no rule applied there.`),
  );
}
