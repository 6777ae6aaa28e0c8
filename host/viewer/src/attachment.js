// Reads and draws an image or a PDF that came with an input or a result.

/** @import { Attached, Bundle } from "reseal" */
/** @import { Passage } from "./types.js" */
import { mediaTypeOf } from "reseal/attachment.js";
import { toText } from "reseal/bytes.js";
import { ERASED } from "reseal/context.js";
import { element } from "./dom.js";
import { counted, notShown } from "./format.js";

/** @typedef {{bytes: Uint8Array, mediaType: string, name: string}} ShownFile */

const PDF = "application/pdf";
const DOWNLOAD_NAME_CHARACTERS = 100;

/** @type {WeakMap<ShownFile, string>} An entry is drawn again at each search, and each URL holds a copy of its file. */
const urls = new WeakMap();

/**
 * @param {Bundle} bundle
 * @param {Attached["name"]} name
 */
function nameOf(bundle, name) {
  if (!name) return "";
  const bytes = bundle.content(name);
  return bytes ? toText(bytes) : ERASED;
}

/**
 * Describes a file. Its kind comes from its bytes, since a bundle's author chose the label.
 * @param {Bundle} bundle
 * @param {Attached} attached
 * @returns {Passage}
 */
export function attachmentPassage(bundle, { data, media_type: labelledType, name: namePayload }) {
  const label = "Attachment";
  const [, size, saltLength] = data;
  try {
    const bytes = bundle.content(data);
    const name = nameOf(bundle, namePayload);
    const describe = (/** @type {string} */ kind) =>
      [name, kind, counted(size - saltLength, "byte")].filter(Boolean).join(" · ");
    if (!bytes) return { label, text: `${describe(labelledType)} · ${ERASED}`, absent: true };

    const mediaType = mediaTypeOf(bytes);
    if (!mediaType) return { label, tone: "warn", text: describe(`no image or PDF, but labelled ${labelledType}`) };
    const file = { bytes, mediaType, name };
    if (mediaType === labelledType) return { label, text: describe(mediaType), file };
    return { label, tone: "warn", text: describe(`${mediaType}, but labelled ${labelledType}`), file };
  } catch (error) {
    return { label, ...notShown(error) };
  }
}

/** @param {ShownFile} file */
function urlOf(file) {
  const bytes = /** @type {Uint8Array<ArrayBuffer>} */ (file.bytes);
  const url = urls.get(file) ?? URL.createObjectURL(new Blob([bytes], { type: file.mediaType }));
  urls.set(file, url);
  return url;
}

/**
 * The name under which a PDF is saved. It always ends in `.pdf`, so that a bundle cannot pass it off as a program.
 * @param {string} name
 */
function downloadName(name) {
  const stem = name.replace(/\.pdf$/i, "").replace(/[^\p{L}\p{N}_-]+/gu, "-");
  return `${stem.slice(0, DOWNLOAD_NAME_CHARACTERS) || "document"}.pdf`;
}

/** @param {ShownFile} file */
export function fileView(file) {
  if (file.mediaType === PDF) {
    const link = Object.assign(element("a", "Save the PDF"), { href: urlOf(file), download: downloadName(file.name) });
    return element("p.attachment", link);
  }
  const image = Object.assign(element("img.attachment"), { alt: "The attached image", src: urlOf(file) });
  image.onerror = () => image.replaceWith(element("p.absent", "Not shown: this browser cannot decode the image"));
  return image;
}
