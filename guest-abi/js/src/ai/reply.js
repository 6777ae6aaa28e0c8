// Converts the SDK's replies to what a run seals.

/** @import { Reply } from "../durable/request.js" */
/** @import { Content, GenerateResult, StreamPart } from "./model.js" */
import { wellFormed } from "../durable/values.js";

/**
 * The raw HTTP request and response are left out. Headers may hold credentials, and the bodies repeat the rest.
 * @param {GenerateResult} result
 * @returns {Reply}
 */
export function generatedReply(result) {
  const response = result.response && { ...result.response, headers: undefined, body: undefined };
  return {
    value: { ...result, request: undefined, response },
    text: joinText(result.content.map((part) => (part.type === "text" ? part.text : ""))),
    thinking: joinText(result.content.map((part) => (part.type === "reasoning" ? part.text : ""))),
    calls: callsIn(result.content),
    usage: tokenCounts(result.usage),
  };
}

/**
 * @param {StreamPart[]} parts
 * @returns {Reply}
 */
export function streamedReply(parts) {
  return {
    value: parts,
    text: joinText(parts.map((part) => (part.type === "text-delta" ? part.delta : ""))),
    thinking: joinText(parts.map((part) => (part.type === "reasoning-delta" ? part.delta : ""))),
    calls: callsIn(parts),
    usage: tokenCounts(parts.find((part) => part.type === "finish")?.usage),
  };
}

/**
 * Whether a part asks the program to run a tool. A provider runs its own tools, such as web search, by itself.
 * @param {Content | StreamPart} part
 * @returns {part is Extract<Content, {type: "tool-call"}>}
 */
export function isProgramCall(part) {
  return part.type === "tool-call" && !part.providerExecuted;
}

/** @param {(Content | StreamPart)[]} parts */
function callsIn(parts) {
  return parts
    .filter(isProgramCall)
    .map((call) => ({ id: call.toolCallId, name: call.toolName, arguments: wellFormed(call.input) }));
}

/** @param {string[]} pieces */
function joinText(pieces) {
  return wellFormed(pieces.join("")) || undefined;
}

/** @param {GenerateResult["usage"] | undefined} usage */
function tokenCounts(usage) {
  const input = total(usage?.inputTokens);
  const output = total(usage?.outputTokens);
  if (input === undefined && output === undefined) return undefined;
  const { cacheRead, cacheWrite } = cacheCounts(usage);
  return {
    input: input ?? 0,
    output: output ?? 0,
    ...(cacheRead ? { cache_read: cacheRead } : {}),
    ...(cacheWrite ? { cache_write: cacheWrite } : {}),
  };
}

/**
 * Version 2 of the provider interface counts only reads, and gives that count beside the input's.
 * @param {(GenerateResult["usage"] & {cachedInputTokens?: number}) | undefined} usage
 * @returns {{cacheRead?: number, cacheWrite?: number}}
 */
function cacheCounts(usage) {
  return typeof usage?.inputTokens === "number" ? { cacheRead: usage.cachedInputTokens } : (usage?.inputTokens ?? {});
}

/**
 * Version 2 of the provider interface gives a number, and later versions give a breakdown.
 * @param {number | {total: number | undefined} | undefined} tokens
 */
function total(tokens) {
  return typeof tokens === "number" ? tokens : (tokens?.total ?? undefined);
}
