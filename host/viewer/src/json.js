// JSON whose numbers keep their digits, and the differences between two such values.

/** @typedef {{pointer: string, before?: string, after?: string}} Change */

/** A browser without these rounds numbers to doubles. */
const { rawJSON, isRawJSON } = /** @type {any} */ (JSON);

/**
 * @param {string} text
 * @returns {any} Undefined where the text is not JSON.
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const keepDigits = (_, value, context) => (typeof value === "number" && context ? rawJSON(context.source) : value);
  try {
    return JSON.parse(text, keepDigits);
  } catch (error) {
    // A reviver recurses. Without one, a deep field that nothing reads cannot hide the calls beside it.
    return error instanceof SyntaxError ? undefined : JSON.parse(text);
  }
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isRawJSON?.(value);
}

/** @param {string} text */
export function indented(text) {
  return JSON.stringify(parse(text), null, 2) ?? text;
}

/**
 * Compares objects key by key, and all else whole, as a merge patch does.
 * @param {unknown} before
 * @param {unknown} after
 * @returns {Change[]}
 */
export function changes(before, after, pointer = "") {
  const sides = [before, after].filter((side) => side !== undefined);
  const keys = new Set(sides.every(isObject) ? sides.flatMap((side) => Object.keys(side)) : []);
  if (keys.size === 0) {
    const [old, now] = [JSON.stringify(before), JSON.stringify(after)];
    return old === now ? [] : [{ pointer, before: old, after: now }];
  }
  return [...keys].flatMap((key) => {
    const [old, now] = [before, after].map((side) =>
      isObject(side) && Object.hasOwn(side, key) ? side[key] : undefined,
    );
    return changes(old, now, `${pointer}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`);
  });
}
