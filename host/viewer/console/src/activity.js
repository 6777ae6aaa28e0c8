// What a run is doing now, beneath its last step: its children, its last error, and who continues it.

/** @import { Session, Status } from "./types.js" */
import { element, fill } from "../../src/dom.js";
import { longText } from "../../src/text.js";
import { runAddress } from "./addresses.js";
import { sendOp } from "./api.js";
import { button, link, problemBox, showProblem } from "./controls.js";
import { meaningOf } from "./refusals.js";
import { hasFailed, needsPerson, stateBadge } from "./states.js";
import { passage } from "./step-view.js";

/** The states from which only the program that drives a run can move it. */
const PROGRAM_STATES = ["idle", "finished", "model", "tools", "children", "check", "program"];

/** @param {Status} status */
function childrenView(status) {
  const rows = (status.children ?? []).map(({ run, state }) => {
    const calls = status.calls.filter((call) => call.run === run);
    const isRunningWrite = state === "unknown" && !calls.some((call) => needsPerson(status, call));
    return element("li", link(runAddress(run), run), stateBadge(isRunningWrite ? "tools" : state));
  });
  return rows.length > 0 && element("div.panel", passage("Children", element("ul.children", rows)));
}

/**
 * @param {Status} status
 * @param {Session} session
 * @param {boolean} isErrorShown
 */
function failureView(status, session, isErrorShown) {
  const { run, step, root, busy, served, last_error: error } = status;
  const isRetrying = busy && !status.calls.some((call) => needsPerson(status, call));
  // A write that was lost has an error too, but may not have failed. Its card says so.
  if (!error || !(isRetrying || hasFailed(status))) return null;
  const problem = problemBox();
  const resume = async () => {
    fill(problem);
    try {
      await sendOp(run, { op: "resume", step, root });
    } catch (refusal) {
      showProblem(problem, refusal, meaningOf(refusal));
    }
  };
  const mayResume = hasFailed(status) && served && session.rights.includes("run");
  return element(
    `div.failure.callout.stack.${busy ? "warn" : "bad"}`,
    element(
      "strong",
      busy ? "The last attempt failed, and the run is trying again." : "The run stopped at this failure.",
    ),
    !isErrorShown && longText("", error),
    mayResume && element("div.buttons", button("Try again", resume)),
    problem,
  );
}

/** @param {Status} status */
function whoContinues({ state, busy, served, parent, calls }) {
  if (busy) return null;
  if (calls.some((call) => call.unclaimed))
    return "A call may now run. It waits for the run's own program to start it.";
  if (served || parent || !PROGRAM_STATES.includes(state)) return null;
  return "This server does not have the run's agent. Continue the run in its own program, or with the reseal command.";
}

/**
 * @param {Status} status
 * @param {Session} session
 * @param {boolean} isErrorShown Whether the last step already shows the status's error.
 */
export function activityView(status, session, isErrorShown) {
  const note = whoContinues(status);
  return [childrenView(status), failureView(status, session, isErrorShown), note && element("p.callout.plain", note)];
}
