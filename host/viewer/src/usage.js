// What a run has used, against its budgets. The kernel did the counting.

/** @import { Budget, Bundle, Checkpoint } from "reseal" */
/** @import { Step } from "reseal/reader.js" */
import { element } from "./dom.js";
import { splitEvent } from "./events.js";
import { amount, causeOf, number } from "./format.js";

/** @type {[Budget, Exclude<keyof NonNullable<Checkpoint["spent"]>, "unmetered">, string][]} */
const BUDGETS = [
  ["model_calls_per_episode", "model", "Model calls"],
  ["external_calls_per_episode", "external", "External calls"],
  ["tokens_per_episode", "tokens", "Tokens"],
  ["cost_per_episode", "cost", "Cost"],
  ["corrections", "corrections", "Corrections"],
  ["failed_checks", "failed_checks", "Failed checks"],
  ["model_calls_per_activation", "activation", "Model calls, this activation"],
  ["local_calls_per_activation", "local", "Local calls, this activation"],
];

/** A gauge changes colour once this share of its budget is used. */
const WARNING_SHARE = 0.8;

/** The kernel corrects and checks nothing in an outside loop, and runs no local tool. */
const UNUSED_OUTSIDE = ["corrections", "failed_checks", "local_calls_per_activation"];

/**
 * @param {string} name
 * @param {string} value
 * @param {Element} [gauge]
 */
export function row(name, value, gauge) {
  return element("div.row", element("span", name), element("bdi.value", value), gauge);
}

/**
 * The episode's counters at one checkpoint.
 * @param {Bundle} bundle
 * @param {Checkpoint} checkpoint
 */
export function budgetsView(bundle, { definition, spent = {}, granted = {} }) {
  let spec;
  try {
    spec = bundle.spec(definition);
  } catch (error) {
    return element("p.absent", `The budgets are not shown: ${causeOf(error)}`);
  }
  const { limits, outside } = spec;
  const budgets = BUDGETS.filter(([limit]) => !(outside && UNUSED_OUTSIDE.includes(limit)));
  const rows = budgets.map(([limit, counter, name]) => {
    const [used, set] = [spent[counter] ?? 0, limits[limit]];
    if (set === undefined) return used > 0 && row(name, amount(limit, used));
    const allowed = set + (granted[limit] ?? 0);
    const gauge = element(`progress.${used > allowed ? "bad" : used >= WARNING_SHARE * allowed ? "warn" : "model"}`);
    Object.assign(gauge, { max: allowed || 1, value: used, ariaLabel: name });
    return row(name, `${amount(limit, used)} of ${amount(limit, allowed)}`, gauge);
  });
  return element("div.budgets", rows, spent.unmetered && element("p.quiet", "Some replies reported no usage."));
}

/**
 * The sums over every step that is held.
 * @param {Step[]} steps
 */
export function totalsView(steps) {
  const totals = { episodes: 0, replies: 0, input: 0, output: 0, cacheRead: 0, cacheWrite: 0, cost: 0, children: 0 };
  let costBefore = 0;
  let phaseBefore = "";
  for (const { checkpoint } of steps) {
    const [kind, { usage, role }] = splitEvent(checkpoint.event);
    const cost = checkpoint.spent?.cost ?? 0;
    // An outside loop has no input event. Its episode starts whenever the program takes over.
    const startsEpisode = kind === "input" || (checkpoint.phase === "program" && phaseBefore !== "program");
    totals.episodes += Number(startsEpisode);
    totals.replies += Number(kind.endsWith("reply") || (kind === "observed" && role === "assistant"));
    totals.input += usage?.input ?? 0;
    totals.output += usage?.output ?? 0;
    totals.cacheRead += usage?.cache_read ?? 0;
    totals.cacheWrite += usage?.cache_write ?? 0;
    totals.children += Number(kind === "child");
    // The counter starts again with each episode. Within one it falls when a child hands back part of its share.
    totals.cost += startsEpisode || kind === "cancel" ? cost : cost - costBefore;
    costBefore = cost;
    phaseBefore = checkpoint.phase;
  }
  return element(
    "div.totals",
    totals.episodes > 0 && row("Episodes", number(totals.episodes)),
    row("Replies", number(totals.replies)),
    totals.input > 0 && row("Tokens in", number(totals.input)),
    totals.cacheRead > 0 && row("Of those, read from the cache", number(totals.cacheRead)),
    totals.cacheWrite > 0 && row("Of those, written to the cache", number(totals.cacheWrite)),
    totals.output > 0 && row("Tokens out", number(totals.output)),
    totals.cost > 0 && row("Cost", amount("cost_per_episode", totals.cost)),
    totals.children > 0 && row("Children", number(totals.children)),
    totals.children > 0 && element("p.quiet", "Of these sums, only the cost includes the children."),
  );
}
