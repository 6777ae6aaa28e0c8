// Converts values to JSON and back, as data only.
//
// Plain JSON stays as it is, so that `reseal log` can show it. Any other supported value becomes
// `{"$reseal": TYPE, "value": …}`. A value that would not come back equal is refused.

import { types } from "node:util";
import { ResealError } from "../error.js";
import { CallFailed, Denied, Unstorable } from "./errors.js";

const TAG = "$reseal";
/** JavaScript strings may hold half of a surrogate pair, but UTF-8 cannot. */
const LONE_SURROGATES = /\p{Surrogate}/gu;
/** The errors that come back as instances of their own class. Any other comes back as an `Error` with its name. */
const ERROR_CLASSES = {
  Error,
  EvalError,
  RangeError,
  ReferenceError,
  SyntaxError,
  TypeError,
  URIError,
  CallFailed,
  Denied,
};

/**
 * @param {string} type
 * @param {unknown} [value]
 */
function tagged(type, value) {
  return value === undefined ? { [TAG]: type } : { [TAG]: type, value };
}

/**
 * Replaces what UTF-8 cannot hold. This is for text that is only shown or compared.
 * @param {string} text
 */
export function wellFormed(text) {
  return text.replace(LONE_SURROGATES, "\ufffd");
}

/**
 * The name of an object's class, or null if it has no prototype. Names are compared instead of prototypes because
 * test runners such as Jest run code in a realm that has its own `Object` and `Array`.
 * @param {object} value
 * @returns {string | null}
 */
function className(value) {
  const prototype = Object.getPrototypeOf(value);
  if (prototype === null) return null;
  return (Object.hasOwn(prototype, "constructor") && prototype.constructor?.name) || "an unnamed class";
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export function isPlainObject(value) {
  return typeof value === "object" && value !== null && className(value) === "Object";
}

/** Walks one value, and knows where in it a problem is. */
class Encoder {
  #subject;
  #omitsUndefined;
  /** The objects that contain the current value. Meeting one of them again means a cycle. */
  #ancestors = new Set();

  /**
   * @param {string} subject
   * @param {boolean} omitsUndefined
   */
  constructor(subject, omitsUndefined) {
    this.#subject = subject;
    this.#omitsUndefined = omitsUndefined;
  }

  /**
   * @param {unknown} value
   * @param {string} path
   * @returns {unknown}
   */
  encode(value, path) {
    switch (typeof value) {
      case "boolean":
        return value;
      case "string":
        return wellFormed(value) === value ? value : tagged("String", Buffer.from(value, "utf16le").toString("base64"));
      case "number":
        if (Object.is(value, -0)) return tagged("Number", "-0");
        return Number.isFinite(value) ? value : tagged("Number", String(value));
      case "bigint":
        return tagged("BigInt", String(value));
      case "undefined":
        return tagged("undefined");
      case "object": {
        if (value === null) return null;
        if (this.#ancestors.has(value)) throw this.#refusal(path, "a circular reference");
        this.#ancestors.add(value);
        const encoded = this.#encodeObject(value, path);
        this.#ancestors.delete(value);
        return encoded;
      }
      default:
        throw this.#refusal(path, `a ${typeof value}`);
    }
  }

  /**
   * @param {object} value
   * @param {string} path
   */
  #encodeObject(value, path) {
    if (value instanceof Error || types.isNativeError(value)) return this.#encodeError(value, path);
    const type = className(value);
    if (type === "Object" || type === null) return this.#encodeProperties(value, path);
    if (type === "Array" && Array.isArray(value)) return this.#encodeArray(value, path);
    if ((type === "Uint8Array" || type === "Buffer") && types.isUint8Array(value)) {
      return tagged(type, Buffer.from(value).toString("base64"));
    }
    if (type === "URL" && value instanceof URL) return tagged(type, value.href);
    if (Object.keys(value).length === 0) {
      if (type === "Date" && types.isDate(value)) return tagged(type, value.toJSON());
      if (type === "Map" && types.isMap(value)) return tagged(type, this.#encodeArray([...value], path));
      if (type === "Set" && types.isSet(value)) return tagged(type, this.#encodeArray([...value], path));
    }
    throw this.#refusal(path, `an instance of ${type}`);
  }

  /**
   * @param {unknown[]} array
   * @param {string} path
   */
  #encodeArray(array, path) {
    const keys = Object.keys(array);
    const holdsOnlyItems = keys.length === array.length && keys.every((key, index) => key === String(index));
    if (!holdsOnlyItems) throw this.#refusal(path, "an array with holes or named properties");
    return array.map((item, index) => this.encode(item, `${path}[${index}]`));
  }

  /**
   * @param {object} object
   * @param {string} path
   */
  #encodeProperties(object, path) {
    const symbols = Object.getOwnPropertySymbols(object);
    if (symbols.some((symbol) => Object.prototype.propertyIsEnumerable.call(object, symbol))) {
      throw this.#refusal(path, "an object with a symbol as a key");
    }
    const entries = Object.entries(object)
      .filter(([, value]) => value !== undefined || !this.#omitsUndefined)
      .map(([key, value]) => [this.encode(key, path), this.encode(value, `${path}.${key}`)]);
    if (className(object) === null) return tagged("NullPrototypeObject", entries);
    // An object that has the tag as a key is stored as a list of entries, so that it is not read as a tagged value.
    const needsEscape = entries.some(([key]) => key === TAG || typeof key !== "string");
    return needsEscape ? tagged("Object", entries) : Object.fromEntries(entries);
  }

  /**
   * An error's other properties are left out, since an HTTP client's errors hold its headers and keys.
   * @param {Error & {code?: unknown}} error
   * @param {string} path
   */
  #encodeError(error, path) {
    /** @type {StoredError} */
    const stored = { name: String(error.name), message: String(error.message) };
    if (typeof error.code === "string" || typeof error.code === "number") stored.code = error.code;
    // A framework may show `String(error)` to the model, so that must be the same after a restart.
    if (String(error) !== Error.prototype.toString.call(error)) stored.text = String(error);
    return tagged("Error", this.encode(stored, path));
  }

  /**
   * @param {string} path
   * @param {string} found
   */
  #refusal(path, found) {
    return new Unstorable(`${this.#subject} cannot be stored: ${path} is ${found}. Use plain data in its place`);
  }
}

/** @typedef {{name: string, message: string, code?: string | number, text?: string}} StoredError */

/**
 * Converts a value to JSON data, or throws `Unstorable`.
 * @param {unknown} value
 * @param {string} subject What the value is, for the error's message.
 * @param {{omitUndefined?: boolean}} [options] Whether to leave out properties that are undefined.
 */
export function encode(value, subject, { omitUndefined = false } = {}) {
  try {
    return new Encoder(subject, omitUndefined).encode(value, "value");
  } catch (error) {
    if (error instanceof Unstorable) throw error;
    // A getter threw, or the value is nested deeply enough to overflow the stack.
    throw new Unstorable(`${subject} cannot be stored, because reading it failed: ${error}. Use plain data instead`);
  }
}

/**
 * Converts what `encode` gave back to a value.
 * @param {any} json
 * @returns {any}
 */
export function decode(json) {
  if (typeof json !== "object" || json === null) return json;
  if (Array.isArray(json)) return json.map(decode);
  if (Object.hasOwn(json, TAG)) return decodeTagged(json[TAG], decode(json.value));
  // Unlike an assignment, `fromEntries` treats `__proto__` as an ordinary key.
  return Object.fromEntries(Object.entries(json).map(([key, value]) => [key, decode(value)]));
}

/**
 * @param {string} type
 * @param {any} value
 */
function decodeTagged(type, value) {
  switch (type) {
    case "undefined":
      return undefined;
    case "String":
      return Buffer.from(value, "base64").toString("utf16le");
    case "Number":
      return Number(value);
    case "BigInt":
      return BigInt(value);
    case "Date":
      return new Date(value ?? NaN);
    case "URL":
      return new URL(value);
    case "Buffer":
      return Buffer.from(value, "base64");
    case "Uint8Array":
      return new Uint8Array(Buffer.from(value, "base64"));
    case "Map":
      return new Map(value);
    case "Set":
      return new Set(value);
    case "Object":
      return Object.fromEntries(value);
    case "NullPrototypeObject":
      return Object.setPrototypeOf(Object.fromEntries(value), null);
    case "Error":
      return decodeError(value);
    default:
      throw new ResealError(
        "newer",
        `a stored value has the unknown type ${JSON.stringify(type)}. Read it with the package that wrote it`,
      );
  }
}

/** @param {StoredError} stored */
function decodeError({ name, message, code, text }) {
  const ErrorClass = Object.entries(ERROR_CLASSES).find(([known]) => known === name)?.[1] ?? Error;
  const error = new ErrorClass(message);
  const hidden = { writable: true, configurable: true };
  if (error.name !== name) Object.defineProperty(error, "name", { ...hidden, value: name });
  if (text !== undefined) Object.defineProperty(error, "toString", { ...hidden, value: () => text });
  return code === undefined ? error : Object.assign(error, { code });
}
