// Write keylane transform steps in TypeScript or JavaScript: a step's default export is a `Create`.
//
// The engine is QuickJS. It has ES2023 and `console`, but nothing of Node's or a browser's, and every
// call is synchronous.

import "./console";
import type { Input } from "keylane:sink/step@1.1.0";

export { Decimal } from "./json";

/** The step's `config` in the pipeline. Its numbers are as in `Record.json`. */
export type Config = { readonly [name: string]: unknown };

/** Throw `Problem` for an error in the configuration. */
export type Create = (config: Config) => Step;

/** Returns the new value, `DROP` or `UNCHANGED`. The value is a `Uint8Array`, or anything that JSON has. */
export type Step = (record: Record) => object | string | number | bigint | boolean | symbol;

export const DROP: symbol = Symbol("drop");
export const UNCHANGED: symbol = Symbol("unchanged");

/** A record, as the earlier steps have left it. wit/sink.wit describes its fields. */
export interface Record extends Input {
  /** The record's value. A safe integer is a `number`, a larger one a `bigint`, and any other number a `Decimal`. */
  json<T = unknown>(): T;
}

/** This record is bad. keylane holds it. */
export class Reject extends Error {}

/** An error in the step's `config`. keylane points at the line of `setting`. */
export class Problem extends Error {
  constructor(
    message: string,
    readonly setting: string | null = null,
  ) {
    super(message);
  }
}
