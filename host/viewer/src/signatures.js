// Says what was found of one signature.

/** @import { SignatureReport } from "reseal" */
/** @import { Tone } from "./types.js" */

/**
 * A signature that is not known to be valid could name any key, so only a valid one shows its fingerprint.
 * @param {SignatureReport} report
 * @returns {{tone: Tone, text: string}}
 */
export function describeSignature({ status, key_type: type, fingerprint }) {
  switch (status) {
    case "valid":
      return { tone: "plain", text: `Made by the Ed25519 key ${fingerprint}` };
    case "unsupported":
      return { tone: "warn", text: `Not checked: this page cannot check a key of type ${type}. Use reseal verify.` };
    case "erased":
      return { tone: "warn", text: "Not checked: the signature, or a text that it covers, is not in the bundle." };
    default:
      return { tone: "bad", text: "Not valid: it is unreadable, or it is a signature of something else." };
  }
}
