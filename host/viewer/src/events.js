// What each kind of event and note is called on the page. A kind that is not listed is shown by its name and fields.

/** @import { Attached, CallId, Checkpoint, EventFields, Payload, RunEvent } from "reseal" */
/** @import { Tone, Topic } from "./types.js" */
import { amount, counted, number, words } from "./format.js";
import { callIdAt, openCall } from "./program.js";

/**
 * @typedef {object} Description
 * @property {string} heading
 * @property {Tone} tone
 * @property {Topic[]} [topics]
 * @property {string} [remark]
 * @property {CallId} [call] The call that the event concerns.
 * @property {Payload} [message] A message in OpenAI's form.
 * @property {{payload?: Payload, label?: string, tone?: Tone, isValue?: boolean}[]} [payloads]
 * @property {Attached[]} [attachments]
 */

/**
 * @param {string} heading
 * @param {Partial<Description>} rest
 * @returns {Description}
 */
const decision = (heading, rest = {}) => ({ heading, tone: "person", topics: ["decisions"], ...rest });

/**
 * @param {string} heading
 * @param {Partial<Description>} rest
 * @returns {Description}
 */
const failure = (heading, rest) => ({ heading, tone: "bad", topics: ["trouble"], ...rest });

/** @param {EventFields["reply"]["usage"]} usage */
function tokens(usage) {
  if (!usage) return "";
  const cached = [
    usage.cache_read && `${number(usage.cache_read)} read from the cache`,
    usage.cache_write && `${number(usage.cache_write)} written to the cache`,
  ].filter(Boolean);
  const share = cached.length > 0 ? ` (${cached.join(", ")})` : "";
  return `${number(usage.input)} tokens in${share}, ${number(usage.output)} out`;
}

const GATE_OUTCOMES = new Map([
  ["released", "Started"],
  ["approval", "Held for approval"],
  ["queued", "Held by the halt"],
]);

/**
 * What the gates did with a call that the program asked to start.
 * @param {Checkpoint} checkpoint
 * @param {CallId} call
 */
function gateOutcome(checkpoint, call) {
  const open = openCall(checkpoint, call);
  if (!open) return { outcome: "Refused", effect: "" };
  return { outcome: GATE_OUTCOMES.get(open.stage) ?? words(open.stage), effect: open.effect ?? "write" };
}

/** @type {{[Kind in keyof EventFields]?: (fields: EventFields[Kind], checkpoint: Checkpoint) => Description}} */
const WITH_FIELDS = {
  input: ({ text, attachments }) => ({
    heading: "Input",
    tone: "person",
    topics: ["messages"],
    payloads: [{ payload: text }],
    attachments,
  }),
  reply: ({ message, usage, finish, source }) => {
    const remark = [tokens(usage), finish && `stopped: ${finish}`].filter(Boolean).join(" · ");
    return { heading: "Reply", tone: "model", message, remark, payloads: [{ payload: source, label: "Written by" }] };
  },
  result: ({ call, content, error, attachments }) => {
    const result = { call, payloads: [{ payload: content, isValue: true }], attachments };
    return error ? failure("Failed", result) : { heading: "Result", tone: "tool", ...result };
  },
  oversize_reply: ({ size }) => failure("Oversize reply", { remark: counted(size, "byte") }),
  oversize_result: ({ call, size }) => failure("Oversize result", { call, remark: counted(size, "byte") }),
  exhausted: ({ call }) => failure("Out of fuel or memory", { call }),
  approve: ({ call, arguments: edit, source }) => {
    const payloads = [{ payload: source, label: "By the host, for" }];
    return decision(edit ? "Approved with edits" : "Approved", { call, tone: "good", payloads });
  },
  deny: ({ call, reason }) =>
    decision("Denied", { call, tone: "bad", payloads: [{ payload: reason, label: "Reason" }] }),
  resolve: ({ call, outcome }) => {
    if (outcome === "retry") return decision("Resolved: run it again", { call });
    const [[verdict, payload]] = Object.entries(outcome);
    return decision(`Resolved as ${verdict}`, { call, payloads: [{ payload, isValue: true }] });
  },
  grant: ({ limit, amount: added }) => decision("Granted", { remark: `${amount(limit, added)} more of ${limit}` }),
  amend: () => decision("Definition amended", { tone: "warn" }),
  check: ({ passed, output }) => {
    const payloads = [{ payload: output, isValue: true }];
    return passed ? { heading: "Check passed", tone: "good", payloads } : failure("Check failed", { payloads });
  },
  child: ({ child }) => ({ heading: `Child ${child} ended`, tone: "tool", topics: ["calls"] }),
  observed: ({ role }) => {
    const tone = role === "user" ? "person" : role === "assistant" ? "model" : role === "tool" ? "tool" : "plain";
    return { heading: `Observed ${role}`, tone };
  },
  aside: ({ status }) => {
    if (status === 0) return failure("Abandoned request", { remark: "The client left before the response was whole" });
    const remark = `status ${status}`;
    if (status < 200 || status >= 300) return failure("Failed request", { remark });
    return { heading: "Request outside the conversation", tone: "plain", remark };
  },
  snapshot: () => ({ heading: "Snapshot", tone: "tool" }),
  program_reply: ({ message, usage }) => ({ heading: "Reply", tone: "model", message, remark: tokens(usage) }),
  program_call: (_, checkpoint) => {
    const call = callIdAt(checkpoint.step);
    const { outcome, effect } = gateOutcome(checkpoint, call);
    return { heading: "Call", tone: "tool", call, remark: [effect, outcome.toLowerCase()].filter(Boolean).join(" · ") };
  },
  launch: ({ call }, checkpoint) => ({ heading: gateOutcome(checkpoint, call).outcome, tone: "tool", call }),
  program_end: ({ answer }) => ({ heading: "Program ended", tone: "good", message: answer }),
};

/** @type {Record<string, Description>} */
const WITHOUT_FIELDS = {
  start: { heading: "Start", tone: "plain" },
  adopt: { heading: "Adopted", tone: "warn", remark: "The run that this one copies may have run its open calls" },
  overflow: failure("Context overflow", { remark: "The provider found the request too long" }),
  program_request: { heading: "Request held back", tone: "warn", remark: "The budgets allow no further reply" },
  resume: decision("Resumed"),
  cancel: decision("Cancelled"),
};

/**
 * @param {RunEvent} event
 * @returns {[kind: string, fields: any]}
 */
export function splitEvent(event) {
  return typeof event === "string" ? [event, {}] : Object.entries(event)[0];
}

/** @param {unknown} value */
function isPayload(value) {
  return Array.isArray(value) && value.length === 3 && typeof value[0] === "string" && typeof value[1] === "number";
}

/**
 * @param {Checkpoint} checkpoint
 * @returns {Description}
 */
export function describeEvent(checkpoint) {
  const [kind, fields] = splitEvent(checkpoint.event);
  const known = WITHOUT_FIELDS[kind] ?? WITH_FIELDS[/** @type {keyof EventFields} */ (kind)]?.(fields, checkpoint);
  if (known) return known;
  const entries = Object.entries(fields).filter(([name]) => name !== "call");
  const plain = entries.filter(([, value]) => !isPayload(value));
  return {
    heading: words(kind),
    tone: "plain",
    call: fields.call,
    remark: plain.map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join(" · "),
    payloads: entries.filter(([, it]) => isPayload(it)).map(([name, payload]) => ({ label: words(name), payload })),
  };
}

const FAULTS = new Set(
  `local_error mode_refusal oversize_result exhausted unknown_tool broken_json duplicate_key over_limit
   schema_violation bad_patch cut_off malformed_call empty_answer forged_result oversize_reply
   hidden_tool empty_summary child_failed wrong_answer`.split(/\s+/),
);

const ANSWERS = new Map([
  ["local_result", "Result"],
  ["duplicate_call", "Not run, since it repeats call number"],
  ["tools_found", "Tools found"],
  ["waited", "Every child has ended"],
  ["child_finished", "Its answer"],
]);

/**
 * @param {string} code
 * @returns {{label: string, tone: Tone}}
 */
export function describeNote(code) {
  const answer = ANSWERS.get(code);
  if (answer) return { label: answer, tone: "plain" };
  return { label: words(code), tone: FAULTS.has(code) ? "bad" : "warn" };
}
