// Reading records.

import type * as wit from "keylane:sink/types@1.0.0";
import { Reject } from "./failures";
import { fromWit, type Value } from "./values";

/** A record that the guard has admitted. wit/ describes its fields. */
export interface Record extends wit.Record {
  /** The record's value. JSON's numbers become doubles, so get money and long ids through `values`. */
  json<T = unknown>(): T;
  /** The exact results of the contract's `select`, with `null` for what the message lacks. */
  values(): Value[];
}

const methods = {
  json(this: wit.Record): unknown {
    if (this.value.tag !== "json") throw new Reject("the record has no JSON value");
    return JSON.parse(this.value.val);
  },
  values(this: wit.Record): Value[] {
    return this.selected.map(fromWit);
  },
};

export function withMethods(record: wit.Record): Record {
  return Object.assign(record, methods) as Record;
}
