// Records the requests of a language model.

/** @import { LanguageModel, wrapLanguageModel } from "ai" */
/** @import { Scope } from "../durable/scope.js" */
import { gateway } from "ai";
import { usageError } from "../durable/errors.js";
import { currentScope, runInScope } from "../durable/scope.js";
import { generatedReply, streamedReply } from "./reply.js";
import { describeRequest, userInput } from "./request.js";
import { recordStream, replayStream } from "./stream.js";

/** @typedef {ReturnType<typeof wrapLanguageModel>} Model The provider interface of the installed SDK. */
/** @typedef {Parameters<Model["doGenerate"]>[0]} CallOptions */
/** @typedef {Awaited<ReturnType<Model["doGenerate"]>>} GenerateResult */
/** @typedef {GenerateResult["content"][number]} Content */
/** @typedef {Awaited<ReturnType<Model["doStream"]>>} StreamResult */
/** @typedef {StreamResult["stream"] extends ReadableStream<infer Part> ? Part : never} StreamPart */

/** @type {WeakSet<object>} */
const wrappedModels = new WeakSet();

/**
 * Wraps a model, so that a block records its requests. A model's id is looked up in the SDK's default provider.
 * @template {LanguageModel} Given
 * @param {Given} model
 * @returns {Given extends string ? Model : Given}
 */
export function wrapModel(model) {
  const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway;
  const inner = /** @type {any} */ (typeof model === "string" ? provider.languageModel(model) : model);
  if (typeof inner?.doGenerate !== "function") {
    throw usageError('wrapModel takes a language model, such as openai("gpt-5"), or the id of one');
  }
  if (wrappedModels.has(inner)) return inner;

  const overrides = {
    /** @param {CallOptions} options */
    doGenerate(options) {
      const scope = recordingScope();
      return scope ? generate(scope, inner, options) : inner.doGenerate(options);
    },
    /** @param {CallOptions} options */
    doStream(options) {
      const scope = recordingScope();
      return scope ? stream(scope, inner, options) : inner.doStream(options);
    },
  };
  // Unlike the SDK's `wrapLanguageModel`, a proxy keeps the model's own version of the provider interface.
  const wrapped = new Proxy(inner, {
    get: (target, key) => Reflect.get(Object.hasOwn(overrides, key) ? overrides : target, key),
  });
  wrappedModels.add(wrapped);
  return wrapped;
}

/** If one wrapped model calls another, as through middleware, only the outer request is recorded. */
function recordingScope() {
  const scope = currentScope();
  return scope?.isInsideRequest ? undefined : scope;
}

/**
 * @param {Scope} scope
 * @param {Model} model
 * @param {CallOptions} options
 * @returns {Promise<GenerateResult>}
 */
function generate(scope, model, options) {
  return scope.session.request(scope, {
    signal: options.abortSignal,
    describe: () => describeRequest(model, options, { stream: false }),
    replay: (result) => result,
    async run(seal) {
      const result = await runInScope({ ...scope, isInsideRequest: true }, () => model.doGenerate(options));
      await seal({ ...generatedReply(result), input: userInput(options) });
      return result;
    },
  });
}

/**
 * Resolves as soon as the stream starts, while the session's request lasts until the stream ends.
 * @param {Scope} scope
 * @param {Model} model
 * @param {CallOptions} options
 * @returns {Promise<StreamResult>}
 */
function stream(scope, model, options) {
  return new Promise((resolve, reject) => {
    const request = scope.session.request(scope, {
      signal: options.abortSignal,
      describe: () => describeRequest(model, options, { stream: true }),
      replay: (parts) => resolve({ stream: replayStream(parts) }),
      async run(seal) {
        const result = await runInScope({ ...scope, isInsideRequest: true }, () => model.doStream(options));
        const input = userInput(options);
        const recording = recordStream(result.stream, (parts) => seal({ ...streamedReply(parts), input }));
        resolve({ ...result, stream: recording.stream });
        await recording.done;
      },
    });
    request.catch(reject);
  });
}
