// The adapter for Vercel's AI SDK. Outside `durable` and `replaying`, whatever it wraps behaves as it did before.

import { usageError } from "../durable/errors.js";
import { wrapModel } from "./model.js";
import { wrapTools } from "./tools.js";

export { wrapModel, wrapTools };

/** The settings whose callbacks can replace the model or the tools in the middle of a run. */
const PREPARE_CALLBACKS = ["prepareStep", "experimental_prepareStep", "prepareCall"];

/**
 * Wraps the settings of `generateText`, `streamText` or `ToolLoopAgent`, so that a block records their model requests
 * and tool calls. That includes any model or tools that `prepareStep` or `prepareCall` switches to.
 * @template Settings
 * @param {Settings} settings
 * @returns {Settings}
 */
export function wrap(settings) {
  if (typeof settings !== "object" || settings === null || !("model" in settings)) {
    throw usageError("wrap takes settings with a model, as in new ToolLoopAgent(wrap({ model, tools }))");
  }
  return wrapSettings(settings);
}

/**
 * @param {any} settings All of the settings, or those that a callback overrides.
 * @returns {any}
 */
function wrapSettings(settings) {
  if (!settings) return settings;
  const wrapped = { ...settings };
  if (settings.model) wrapped.model = wrapModel(settings.model);
  if (settings.tools) wrapped.tools = wrapTools(settings.tools);
  for (const name of PREPARE_CALLBACKS) {
    const prepare = settings[name];
    if (prepare) wrapped[name] = async (/** @type {unknown} */ options) => wrapSettings(await prepare(options));
  }
  return wrapped;
}
