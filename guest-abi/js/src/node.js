// The entry point for Node: all of the browser's API, plus durable runs, which need the `reseal` command.

export * from "./index.js";
export * from "./durable/types.js";
export { durable, replaying } from "./durable/blocks.js";
export { Client } from "./durable/client.js";
export {
  CallFailed,
  Denied,
  Diverged,
  DriveError,
  ScopeError,
  Stopped,
  Unstorable,
  Waiting,
} from "./durable/errors.js";
export { idempotencyKey, now, step } from "./durable/step.js";
export { readAttachment } from "./read-attachment.js";
