// Joins the default export of the step to the exports of the WIT.

import "./console";
import type { Input, Outcome } from "keylane:sink/step@1.1.0";
import exported from "../plugin";
import { parse, stringify } from "./json";
import { type Config, type Create, DROP, Problem, Reject, type Step, UNCHANGED } from "./keylane";

const create: Create = exported;
let configured: Step;

export const step = {
  configure(config: string): void {
    try {
      configured = create(parse(config) as Config);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      throw Object.assign(error, { payload: [{ setting: error.setting, message: error.message }] });
    }
  },

  apply(input: Input): Outcome {
    const json = <T>(): T => {
      if (input.value.tag !== "json") throw new Reject("the record has no JSON value");
      return parse(input.value.val) as T;
    };
    try {
      return outcome(configured({ ...input, json }));
    } catch (error) {
      throw error instanceof Reject ? Object.assign(error, { payload: error.message }) : error;
    }
  },
};

function outcome(returned: unknown): Outcome {
  if (returned === undefined || returned === null) {
    throw new TypeError("a step must return the new value, DROP or UNCHANGED");
  }
  if (returned === DROP) return { tag: "dropped" };
  if (returned === UNCHANGED) return { tag: "unchanged" };
  if (returned instanceof Uint8Array) return { tag: "changed", val: { tag: "raw", val: returned } };
  return { tag: "changed", val: { tag: "json", val: stringify(returned) } };
}
