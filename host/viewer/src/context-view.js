// Draws what a model was shown. Its text is never laid out, since the model saw it as it is.

/** @import { Payload } from "reseal" */
/** @import { ModelContext } from "./context.js" */
/** @import { Story } from "./story.js" */
/** @import { Tone } from "./types.js" */
import { mediaTypeOf } from "reseal/attachment.js";
import { fromBase64 } from "reseal/bytes.js";
import { eventOf } from "reseal/reader.js";
import { ifReadable, sentToolView } from "./agent.js";
import { fileView } from "./attachment.js";
import { contextAfter, contextOfReply, contextTitle, programRequest } from "./context.js";
import { element, folded } from "./dom.js";
import { download } from "./download.js";
import { counted, number } from "./format.js";
import { partText } from "./observed-message.js";
import { someRows } from "./rows.js";
import { longText } from "./text.js";
import { readCall } from "./translation/parts.js";
import { firstOf, itemsOf, stringOf, textOf } from "./translation/values.js";
import { valueView } from "./value.js";

const MESSAGES_AT_ONCE = 20;
const PROGRAM_SOURCE = "The request as the program gave it to its framework, which then wrote it for the provider.";
const ERASED_NOTE = "Some content of this run was erased. The model may have seen what now reads as erased.";

/** @type {Map<string, Tone>} */
const TONES = new Map([
  ["user", "person"],
  ["assistant", "model"],
  ["tool", "tool"],
]);

/**
 * The file in a part's data URL. As with an attachment, its kind comes from its bytes.
 * @param {any} part
 */
function inlineFile(part) {
  const url = stringOf(part?.image_url?.url ?? part?.file?.file_data) ?? "";
  const opening = url.match(/^data:[^,]*;base64,/);
  if (!opening) return undefined;
  try {
    const bytes = fromBase64(url.slice(opening[0].length));
    const mediaType = mediaTypeOf(bytes);
    return mediaType ? { bytes, mediaType, name: textOf(part.file?.filename) } : undefined;
  } catch {
    // The part is then shown by its kind, like any other file.
    return undefined;
  }
}

/** @param {any} part */
function partView(part) {
  const file = inlineFile(part);
  return file ? fileView(file) : longText("sent-text", partText(part));
}

/** @param {any} call */
function callView(call) {
  const { id, name, arguments: given } = readCall(call);
  const head = element("p", "→ ", element("bdi.tool-name", name), " ", element("bdi.quiet", id));
  return element("div", head, longText("code.sent-arguments", given));
}

/**
 * @param {any} message
 * @param {number} at
 */
function messageView(message, at) {
  const role = textOf(message.role);
  const label = [role || "no role", textOf(message.name), textOf(message.tool_call_id)].filter(Boolean).join(" · ");
  const thinking = textOf(firstOf(message, "reasoning_content", "reasoning"));
  const parts = [message.content || message.refusal || []].flat();
  return element(
    `div.sent-message.${TONES.get(role) ?? "plain"}`,
    element("p.label", `${number(at + 1)}. `, element("bdi", label)),
    thinking && folded("Thinking, which only some providers take back", () => longText("", thinking)),
    someRows(parts, partView, { noun: "part" }),
    someRows(itemsOf(message.tool_calls), callView, { noun: "call" }),
  );
}

/**
 * Draws the first message, which is mostly the prompt, and the latest ones. The rest are drawn on request.
 * @template Message
 * @param {Message[]} messages
 * @param {(message: Message, at: number) => Element} draw
 */
function messageRows(messages, draw) {
  const [first, ...rest] = messages.keys();
  if (first === undefined) return [];
  const options = { atOnce: MESSAGES_AT_ONCE, noun: "message", including: rest.length - MESSAGES_AT_ONCE };
  return [draw(messages[first], first), ...someRows(rest, (at) => draw(messages[at], at), options)];
}

/**
 * @param {Story} story
 * @param {string} source
 */
function sourceView({ bundle }, source) {
  return element("p.quiet", source, bundle.erased.size > 0 && ` ${ERASED_NOTE}`);
}

/**
 * @param {Story} story
 * @param {ModelContext} context
 */
function contextView(story, { source, messages, tools }) {
  const save = element("button.more", "Save as JSON");
  save.onclick = () => {
    const json = `{"messages":${JSON.stringify(messages)},"tools":[${tools.join(",")}]}\n`;
    download("context.json", new Blob([json], { type: "application/json" }));
  };
  return element(
    "div.sent",
    sourceView(story, source),
    tools.length > 0 && folded(counted(tools.length, "tool"), () => someRows(tools, sentToolView, { noun: "tool" })),
    messageRows(messages, messageView),
    save,
  );
}

/**
 * @param {Story} story
 * @param {number} at
 */
function programRequestView(story, at) {
  const { messages, fields } = programRequest(story, at);
  /** @type {(payload: Payload) => Element} */
  const payloadView = (payload) => {
    const { text, absent } = story.content(payload);
    return absent ? longText("absent", text) : valueView(text);
  };
  /** @type {(message: Payload, at: number) => Element} */
  const draw = (message, place) =>
    element("div.sent-message.plain", element("p.label", `Message ${number(place + 1)}`), payloadView(message));
  return element(
    "div.sent",
    sourceView(story, PROGRAM_SOURCE),
    fields.length > 0 && folded("Tools and other fields", () => someRows(fields, payloadView, { noun: "field" })),
    messageRows(messages, draw),
  );
}

/**
 * The request that a step answers, folded. Nothing if it answers none.
 * @param {Story} story
 * @param {number} at
 */
export function contextFold(story, at) {
  const title = contextTitle(story.steps[at]);
  if (!title) return undefined;
  const isProgram = eventOf(story.steps[at].checkpoint).program_reply;
  const draw = () => (isProgram ? programRequestView(story, at) : contextView(story, contextOfReply(story, at)));
  return folded(title, () => ifReadable(draw), { className: "saw" });
}

/**
 * What a request made after a step would hold, folded.
 * @param {Story} story
 * @param {number} at
 */
export function nextContextFold(story, at) {
  const draw = () => contextView(story, contextAfter(story.bundle, story.steps[at]));
  return folded("What the model is shown after this step", () => ifReadable(draw), { className: "next-context" });
}
