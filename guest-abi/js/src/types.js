// The shapes of the guest's JSON messages. docs/abi.md says what each field means.

/** @typedef {string} Cid */
/** @typedef {[cid: Cid, size: number, saltLength: number]} Payload */
/** @typedef {string} CallId `STEP.INDEX` */
/** @typedef {"read" | "idempotent" | "write"} Effect */

/**
 * Blocks by CID. A `Map` is one.
 * @typedef {{get(cid: Cid): Uint8Array | undefined, set(cid: Cid, bytes: Uint8Array): unknown}} Blocks
 */

/**
 * @typedef {"model_calls_per_episode" | "model_calls_per_activation" | "local_calls_per_activation"
 *   | "external_calls_per_episode" | "tokens_per_episode" | "cost_per_episode" | "corrections"
 *   | "failed_checks"} Budget
 */
/**
 * @typedef {Budget | "input_bytes" | "reply_bytes" | "result_bytes" | "result_bytes_shown" | "memory_bytes"
 *   | "calls_per_reply" | "json_depth" | "schema_work" | "tasks" | "nudges" | "children" | "child_depth"} Limit
 */

/**
 * @typedef {object} Tool
 * @property {string} name
 * @property {string} [description]
 * @property {string | object} [parameters] A JSON Schema, or its text.
 * @property {Effect} [effect] `write` unless given.
 * @property {"external" | "local" | "builtin" | {module: Payload}} [place] A built-in tool needs only its name.
 * @property {boolean} [ask] Whether every call needs approval, whatever the mode.
 * @property {boolean} [deduplicate] Whether equal calls in one reply run once.
 * @property {boolean} [mcp] Whether it comes from an MCP server, which a persona may switch off.
 */

/**
 * A base prompt, and what is offered with it.
 * @typedef {object} Persona
 * @property {string} name
 * @property {string} [title]
 * @property {string} [description] What a parent is told about it.
 * @property {string} [prompt]
 * @property {string[] | null} [tools] Those visible from the start: all, unless given.
 * @property {boolean} [mcp]
 * @property {boolean} [memory]
 */

/**
 * The gates of an outside loop: a run whose program owns the prompt and the loop.
 * @typedef {object} Outside
 * @property {string[]} [ask] The tools whose every call needs approval, whatever the mode.
 * @property {Record<string, Effect>} [effects] These override the effects that the program declares.
 */

/**
 * The cost of a million tokens, in millionths of a currency.
 * @typedef {object} Price
 * @property {number} input
 * @property {number} output
 * @property {number} [cache_read] For input that is read from the provider's cache: `input`, unless given.
 * @property {number} [cache_write] For input that is written to that cache: `input`, unless given.
 */

/**
 * An agent, as it is stamped when a run starts.
 * @typedef {object} Spec
 * @property {string} [name]
 * @property {string} [prompt]
 * @property {string | object} [model] The model's name and parameters, which only hosts read.
 * @property {"chat" | "task" | "auto"} [mode]
 * @property {Partial<Record<Limit, number>>} [limits]
 * @property {Tool[]} [tools]
 * @property {{name: string, read_only?: boolean, initial?: string | null}[]} [planes] With none, memory is off.
 * @property {Price | null} [price]
 * @property {boolean} [check] Whether a final answer waits for a `check` event.
 * @property {boolean} [erasable] Whether payloads are salted.
 * @property {string | null} [observed]
 * @property {Persona[]} [personas]
 * @property {string | null} [persona] The name of the one in force.
 * @property {string | null} [default_persona] The one that a child takes when its parent names none.
 * @property {{text: string, tool?: string | null}[]} [policies] Sections of the prompt, on top of every persona.
 * @property {number | null} [context_tokens] With it, compaction is on.
 * @property {boolean} [child] Whether a parent made this definition.
 * @property {Outside | null} [outside] Set for an outside loop, which also needs `planes` to be empty.
 * @property {string | object | null} [output_schema] A JSON Schema, or its text, which a final answer must fit.
 */

/**
 * A definition as it is read back, with its defaults filled in. It has `outside` and `output_schema` only if set.
 * @typedef {Required<Omit<Spec, "outside" | "output_schema">> & Pick<Spec, "outside">
 *   & {output_schema?: string}} StampedSpec
 */

/**
 * Counts of tokens. Both cache counts are part of `input`.
 * @typedef {{input: number, output: number, cache_read?: number, cache_write?: number}} Usage
 */

/** @typedef {"image/png" | "image/jpeg" | "image/gif" | "image/webp" | "application/pdf"} MediaType */

/**
 * An image or a PDF for an input or a result: its bytes, and optionally its name.
 * @typedef {Uint8Array | {data: Uint8Array, name?: string}} Attachment
 */

/**
 * An attachment as an event links it.
 * @typedef {{data: Payload, media_type: MediaType, name?: Payload | null}} Attached
 */

/**
 * A provider's count of tokens, under OpenAI's names or Anthropic's. It is unknown unless it shows both sides.
 * @typedef {{[Count in "prompt_tokens" | "completion_tokens" | "total_tokens" | "input_tokens" | "output_tokens"
 *   | "cache_creation_input_tokens" | "cache_read_input_tokens" | "prompt_cache_hit_tokens"]?: number | string | null}
 *   & {[Details in "prompt_tokens_details" | "input_tokens_details"]?:
 *     {cached_tokens?: number | null, cache_write_tokens?: number | null} | null}} ProviderUsage
 */
/** @typedef {{finish_reason?: string | null, usage?: ProviderUsage | null}} ReplyDetails */

/**
 * Consecutive messages of a program's request: one message, or some of those of the request at the step `base`.
 * @typedef {{one: Payload} | {copy: {from: number, count: number}}} Messages
 */

/** @typedef {"chat" | "responses" | "anthropic" | "gemini"} Api */

/**
 * A request to a model and its response, without the messages that the chain holds.
 * @typedef {object} Exchange
 * @property {Payload} request
 * @property {Payload} response
 * @property {number} [repeat] How many equal requests were recorded before it.
 */

/**
 * Where an observed message comes from, and which conversation it belongs to.
 * @typedef {object} Provenance
 * @property {Api} [api] The form of the message and of its exchange: `chat`, unless given.
 * @property {number} [follows] The step of the message before it, unless that is the latest. 0 starts a conversation.
 * @property {Payload} [original] What an import translated the message from.
 * @property {Payload[]} [cutouts] The values that the exchange's zero bytes stand for, the request's first.
 * @property {[position: number, message: Payload][]} [rewritten] Earlier messages that the request had in other words.
 */

/**
 * A request that added nothing to a conversation: one for embeddings or a count of tokens, or one that failed.
 * @typedef {object} Aside
 * @property {Payload} route The path that it was sent to.
 * @property {number} status The HTTP status of its response, or 0 if the client left before that was whole.
 * @property {Exchange} exchange Both bodies, whole but for their cutouts.
 * @property {Payload[]} [cutouts]
 */

/**
 * The events that have fields. `workspace` links a snapshot of the working folder, if that has changed.
 * @typedef {object} EventFields
 * @property {{text: Payload, attachments?: Attached[], workspace?: Cid}} input
 * @property {{message: Payload, finish?: "stop" | "length" | "pause" | "malformed", usage?: Usage,
 *   original?: Payload, source?: Payload, workspace?: Cid}} reply
 * @property {{size: number, usage?: Usage}} oversize_reply
 * @property {{call: CallId, content: Payload, error?: boolean, attachments?: Attached[], workspace?: Cid}} result
 * @property {{call: CallId, size: number, workspace?: Cid}} oversize_result
 * @property {{call: CallId}} exhausted
 * @property {{call: CallId, arguments?: Payload, source?: Payload, workspace?: Cid}} approve
 * @property {{call: CallId, reason?: Payload, workspace?: Cid}} deny
 * @property {{call: CallId, outcome: "retry" | {done: Payload} | {failed: Payload}, workspace?: Cid}} resolve
 * @property {{limit: Budget, amount: number}} grant
 * @property {{definition: Cid}} amend
 * @property {{passed: boolean, output: Payload, workspace?: Cid}} check
 * @property {{role: "system" | "user" | "assistant" | "tool" | "other", message: Payload, exchange?: Exchange,
 *   provenance?: Provenance}} observed
 * @property {Aside} aside
 * @property {{workspace: Cid}} snapshot The files of an observed program have changed.
 * @property {{child: CallId, root: Cid, workspace?: Cid}} child
 * @property {{inside?: CallId, base?: number, messages?: Messages[], fields?: Payload[], input?: Payload,
 *   message: Payload, original: Payload, usage?: Usage}} program_reply
 * @property {{name: Payload, arguments: Payload, effect?: Effect, inside?: CallId, asked_by?: CallId,
 *   replaces?: CallId}} program_call
 * @property {{call: CallId}} launch
 * @property {{answer?: Payload}} program_end
 */
/**
 * @typedef {"start" | "adopt" | "resume" | "cancel" | "overflow" | "program_request"
 *   | {[Kind in keyof EventFields]: Pick<EventFields, Kind>}[keyof EventFields]} RunEvent
 */

/**
 * @typedef {"repeated_failure" | {unmetered: Budget}
 *   | {budget: {limit: Budget, allowed: number, found: number}}} Halt
 */

/**
 * @typedef {object} Call
 * @property {CallId} id
 * @property {string} name
 * @property {string} arguments The exact text.
 * @property {string} key The same on every attempt, and shared with no other call or run.
 * @property {"ready" | "queued" | "approval" | "unknown"} state Only a `ready` call may be run.
 * @property {Effect} effect
 */

/**
 * @typedef {object} Status
 * @property {number} step
 * @property {Cid} root
 * @property {"idle" | "model" | "tools" | "approval" | "unknown" | "check" | "finished" | "halted" | "observed"
 *   | "children" | "program"} state
 * @property {string | null} text The final answer.
 * @property {Halt | null} halt
 * @property {Call[]} calls The open calls.
 * @property {Cid} definition
 * @property {number} replies
 * @property {boolean} needs_adoption
 * @property {boolean} wants_summary Whether the next reply is taken as a summary of the window.
 * @property {[id: CallId, start: Cid][]} children The children to run, each with the root to go on from.
 */

/**
 * @typedef {object} Checkpoint
 * @property {number} step
 * @property {Cid} [parent]
 * @property {RunEvent} event
 * @property {Cid} definition
 * @property {"idle" | "model" | "tools" | "check" | "finished" | "observed" | "summary" | "children" | "program"} phase
 * @property {Halt} [halt]
 * @property {Cid} [memory]
 * @property {number} [replies]
 * @property {{model?: number, activation?: number, local?: number, external?: number, tokens?: number,
 *   cost?: number, unmetered?: boolean, corrections?: number, failed_checks?: number, task_nudges?: number,
 *   child_nudges?: number, children?: number}} [spent]
 * @property {Partial<Record<Budget, number>>} [granted]
 * @property {{step: number, reply: Payload, failed?: number[], faulty?: boolean,
 *   open?: {index: number, tool?: number, stage: string, edited?: Payload}[]}} [turn]
 * @property {{reply: Payload, calls: number[]}} [failures]
 * @property {{call?: number, code: string, body?: Payload}[]} [emitted]
 * @property {number} [window] The step at which the model's window starts.
 * @property {{opening?: number, bytes?: number, tokens?: number, replied?: boolean, overflows?: number,
 *   input?: Payload, attachments?: Cid}} [fill]
 * @property {number[]} [found]
 * @property {Cid} [tasks]
 * @property {{id: CallId, start: Cid, share: Partial<Record<Budget, number>>, unknown?: boolean}[]} [children]
 * @property {Cid} [origin]
 * @property {Cid} [workspace] The latest snapshot of the working folder, if the run records it.
 * @property {{step: number, name: Payload, arguments: Payload, effect?: Effect, stage: string,
 *   approved?: boolean}[]} [program_calls] In an outside loop, the calls that have no result yet.
 */

/**
 * @typedef {{literal: string} | {range: {payload: Payload, start: number, end: number}} | {attachment: Attached}} Part
 */
/**
 * @typedef {{system: Part[]} | {user: Part[]} | {observed: Payload}
 *   | {assistant: {step: number, message: Payload, original: Payload | null, stale: boolean}}
 *   | {result: {call: CallId, content: Part[], error: boolean}}} Entry
 */
/** @typedef {{extends: boolean, entries: Entry[], pending: Entry[], tools: Part[]}} Plan */

/**
 * The next request's messages and tools, in OpenAI's form.
 * @typedef {{messages: any[], tools: any[]}} Context
 */

/**
 * @typedef {{first: number, erased?: Cid[], signatures?: string[], guest?: Payload, journal?: Cid,
 *   timestamps?: string[]}} Manifest
 */

/**
 * An entry of a journal, as docs/format.md defines it. Its times are microseconds since 1970.
 * @typedef {object} JournalEntry
 * @property {Cid} cid Its own address.
 * @property {number} number
 * @property {Cid} [previous]
 * @property {number} time
 * @property {number} at The run's latest step.
 * @property {Cid} root That step's root.
 * @property {number} steps How many steps it sealed, up to `at`. An incident has 0.
 * @property {string} [run] The run's id, from this entry on.
 * @property {number[]} [total]
 * @property {[started: number, ended: number]} [took]
 * @property {Payload} [by]
 * @property {Payload} [comment]
 * @property {Payload} [signature]
 * @property {Payload} [sandbox]
 * @property {Cid} [child] The latest entry of the child that ended at `at`.
 * @property {{kind: Incident["kind"], text?: Payload}} [incident]
 */

/**
 * Something that happened to a run, and sealed no step.
 * @typedef {object} Incident
 * @property {"failure" | "retry" | "erasure" | "copy"} kind
 * @property {string} time
 * @property {string} text The error, the erased CIDs, or the id of the copy.
 * @property {string | null} by Who erased, or asked for the retry.
 * @property {string | null} comment
 */

/**
 * What a journal says of one step. Times are in RFC 3339, and a text that was erased reads `[erased]`.
 * @typedef {object} JournalStep
 * @property {string | null} time When it was sealed.
 * @property {string | null} started When its model call or tool call started.
 * @property {number | null} duration_ms How long that took.
 * @property {string | null} by Who decided.
 * @property {string | null} comment
 * @property {string | null} signature The armoured signature of the decision, which may not be valid.
 * @property {string | null} sandbox What the sandbox allowed its call.
 * @property {Incident[]} incidents What happened after it, and before the next step.
 */

/**
 * @typedef {object} SignatureReport
 * @property {"valid" | "invalid" | "unsupported" | "erased"} status `unsupported` means that this type of key cannot be
 *   checked here, and `erased` that the signature or what it covers is not in the bundle.
 * @property {string | null} key The key that it names, as in a `.pub` file. Only a valid one is known to be by that key.
 * @property {string | null} key_type
 * @property {string | null} fingerprint As `ssh-keygen -l` prints it.
 */

/**
 * The signature of the decision at `step`. In a child, `path` has the steps at which the children that lead to it ended.
 * @typedef {SignatureReport & {call: string, step: number, path: number[]}} SignedDecision
 */
/** @typedef {import("./audit/journal.js").Journal} Journal */

/** @typedef {{heads: SignatureReport[], decisions: SignedDecision[]}} Signatures */

/**
 * An approval that a trusted key signed.
 * @typedef {object} Approval
 * @property {string} call Such as `2.0`, or `2.1/4.0` in a child.
 * @property {number} step The step of the approval, in the call's own run.
 * @property {string[]} signers
 */

/** @typedef {{step: number, field: string, recorded: string, replayed: string}} Divergence */

/**
 * @typedef {object} Replay
 * @property {Cid} root
 * @property {number} steps The head's step.
 * @property {number} first The oldest step held. Above 0, replay starts after it.
 * @property {number} children How many chains of children, at any depth, were replayed too.
 * @property {number[]} unchecked Steps that need an erased payload, or hold a wasm tool's result.
 * @property {Divergence | null} divergence The first step that does not follow from its event.
 */

/**
 * @typedef {object} Verdict
 * @property {boolean} ok Whether there are no problems.
 * @property {Cid | null} root
 * @property {number | null} steps The head's step.
 * @property {boolean} intact Whether the blocks are all there, and match their CIDs and declared sizes.
 * @property {boolean} replayed Whether each step, but for the unchecked ones, follows from its event.
 * @property {boolean | null} expected Whether the head is the given root. Null when none was given.
 * @property {boolean | null} signed Whether one of `signers` signed the head, and the journal if there is one.
 * @property {boolean | null} approved Whether one of `approvers` signed each approval. Both are null unless asked for.
 * @property {null} timestamped This package checks no timestamp.
 * @property {number} unchecked_timestamps How many timestamps the bundle has.
 * @property {("signed" | "approved")[]} undecided The verdicts that are false only because a signature by an allowed key
 *   could not be checked here.
 * @property {string[]} signers The trusted signers who signed.
 * @property {Approval[]} approvals
 * @property {Cid | null} journal The latest entry of the journal, in an audit bundle.
 * @property {Cid[]} erased Absent payloads that the bundle says were erased.
 * @property {string[]} problems
 * @property {number} first The oldest step held. Above 0, replay starts after it.
 * @property {number} children How many chains of children, at any depth, were replayed too.
 * @property {number[]} unchecked Steps that need an erased payload, or hold a wasm tool's result.
 * @property {Divergence | null} divergence
 * @property {number[]} amendments Steps that changed the definition.
 * @property {number} observed How many steps are someone else's messages, to which no rule applied.
 */

/**
 * @typedef {object} VerifyOptions
 * @property {Cid} [root] The head that the caller expects, learnt from somewhere other than the bundle.
 * @property {boolean} [allowErased] Accepts the bundle's claim that absent payloads were erased.
 * @property {string} [signers] The text of an allowed-signers file, with the keys that may sign the bundle.
 * @property {string} [approvers] The same, with the keys that may approve calls.
 * @property {(done: number, total: number) => void} [onProgress]
 */

export {};
