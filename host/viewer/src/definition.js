// The texts of a definition, for the search. They belong to the step that starts a run, or amends it.

/** @import { Bundle } from "reseal" */
/** @import { Step } from "reseal/reader.js" */
/** @import { Passage } from "./types.js" */
import { splice } from "reseal/context.js";
import { notShown } from "./format.js";
import { parse } from "./json.js";
import { systemPrompt, toolsOf } from "./translation/envelope.js";

/**
 * @param {string} request An observed request, without its messages.
 * @returns {Passage[]}
 */
function ofObserved(request) {
  const envelope = parse(request);
  const tools = toolsOf(envelope).map((tool) => ({ label: "Tool", text: JSON.stringify(tool), isValue: true }));
  return [{ label: "System prompt", text: systemPrompt(envelope) }, ...tools];
}

/**
 * @param {Bundle} bundle
 * @param {Step} step
 * @returns {Passage[]}
 */
export function definitionPassages(bundle, { root, checkpoint }) {
  try {
    const { observed, tools, name, prompt, personas, policies, ...settings } = bundle.spec(checkpoint.definition);
    if (observed !== null) return ofObserved(observed);
    // A later plan would read the whole window, once for each amendment. The texts below then stand in for it.
    const [opening] = settings.outside || checkpoint.parent ? [] : bundle.plan(root).entries;
    const system = opening && "system" in opening ? splice(bundle, opening.system) : "";
    /** @type {(label: string, text?: string) => Passage[]} */
    const unlessListed = (label, text = "") => (system.includes(text.trim()) ? [] : [{ label, text }]);
    return [
      { label: "Name", text: name },
      { label: "System prompt, as the model sees it", text: system },
      ...unlessListed("Prompt", prompt),
      ...personas.flatMap((persona) => unlessListed(`Prompt of the persona ${persona.name}`, persona.prompt)),
      ...policies.flatMap((policy) => unlessListed("Policy", policy.text)),
      ...tools.map((tool) => ({ label: `Tool ${tool.name}`, text: `${tool.description ?? ""}\n${tool.parameters}` })),
      { label: "Model", text: String(settings.model), isValue: true },
      { label: "Output schema", text: settings.output_schema ?? "", isValue: true },
    ].filter(({ text }) => text !== "");
  } catch (error) {
    return [{ label: "Definition", ...notShown(error) }];
  }
}
