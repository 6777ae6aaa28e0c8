// Images and PDFs that come with an input or a result.

/** @import { Attachment, MediaType } from "./types.js" */
import { ResealError } from "./error.js";

/** How many bytes from the start of a file the longest signature needs. */
const SIGNATURE_BYTES = 12;

/** @type {[MediaType, RegExp][]} Each pattern matches a file's first bytes, written in hex. */
const SIGNATURES = [
  ["image/png", /^89504e470d0a1a0a/],
  ["image/jpeg", /^ffd8ff/],
  // GIF87a or GIF89a
  ["image/gif", /^474946383[79]61/],
  // RIFF, a length, and WEBP
  ["image/webp", /^52494646.{8}57454250/],
  // %PDF-
  ["application/pdf", /^255044462d/],
];

/**
 * Recognises a file by its first bytes. Names and labels are often wrong, and providers refuse a wrong one.
 * @param {Uint8Array} bytes
 */
export function mediaTypeOf(bytes) {
  const start = Array.from(bytes.subarray(0, SIGNATURE_BYTES), (byte) => byte.toString(16).padStart(2, "0")).join("");
  return SIGNATURES.find(([, signature]) => signature.test(start))?.[0];
}

/**
 * Checks what a caller gave as attachments, and finds the kind of each.
 * @param {Attachment[]} attachments
 */
export function recognise(attachments) {
  if (!Array.isArray(attachments)) throw new TypeError("attachments must be an array, even of one file");
  return attachments.map((attachment, index) => {
    const { data, name } =
      attachment instanceof Uint8Array ? { data: attachment, name: undefined } : (attachment ?? {});
    if (!(data instanceof Uint8Array)) {
      throw new TypeError("an attachment is a Uint8Array or {data, name}; in Node, readAttachment(path) makes one");
    }
    const mediaType = mediaTypeOf(data);
    if (!mediaType) {
      const which = name ? JSON.stringify(name) : `number ${index + 1}`;
      const why = `the attachment ${which} is not a PNG, JPEG, GIF, WebP or PDF file`;
      throw new ResealError("event", `${why}; convert it to one of those, or put its content in the text`);
    }
    return { data, mediaType, name };
  });
}
