// Converts between JavaScript's values and the host's.

import type * as wit from "keylane:sink/types@1.0.0";

/** An exact number, such as `-19.99`. Use it for money. */
export class Decimal {
  constructor(readonly text: string) {}

  toString(): string {
    return this.text;
  }
}

/** A JSON document, as text. */
export class Json {
  constructor(readonly text: string) {}
}

/**
 * A column's value or a statement's parameter. From the host, an integer is a `bigint` only if no
 * `number` is exactly it, and a date, time or instant is its text.
 */
export type Value = null | boolean | number | bigint | string | Uint8Array | Date | Decimal | Json;

export function toWit(value: Value): wit.Value {
  if (typeof value === "string") return { tag: "text", val: value };
  if (typeof value === "number") {
    return Number.isSafeInteger(value) ? { tag: "integer", val: BigInt(value) } : { tag: "float", val: value };
  }
  if (value === null) return { tag: "null" };
  if (typeof value === "boolean") return { tag: "boolean", val: value };
  if (typeof value === "bigint" && BigInt.asIntN(64, value) === value) return { tag: "integer", val: value };
  if (typeof value === "bigint" || value instanceof Decimal) return { tag: "decimal", val: value.toString() };
  if (value instanceof Json) return { tag: "json", val: value.text };
  if (value instanceof Uint8Array) return { tag: "bytes", val: value };
  if (value instanceof Date) return { tag: "timestamp", val: value.toISOString() };
  throw new TypeError(`SQL can't take a value of type ${typeof value}`);
}

export function fromWit(value: wit.Value | null): Value {
  if (value === null || value.tag === "null") return null;
  if (value.tag === "integer") return Number.isSafeInteger(Number(value.val)) ? Number(value.val) : value.val;
  if (value.tag === "decimal") return new Decimal(value.val);
  return value.tag === "json" ? new Json(value.val) : value.val;
}
