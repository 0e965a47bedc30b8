// Joins the default export of the plugin to the exports of the WIT.

import "./console";
import type * as wit from "keylane:sink/types@1.0.0";
import random from "wasi:random/random@0.2.0";
import exported from "../plugin";
import { collected, Fatal, Problem, type Written } from "./failures";
import type { Contract, Create, Plugin } from "./keylane";
import { withMethods } from "./record";

const create: Create = exported;
let opened: Plugin;

// The engine's own generator is saved with the build, so every instance would draw the same numbers.
Math.random = () => Number(random.getRandomU64() >> 11n) / 2 ** 53;

// Nothing would await a promise, so its records would count as done, even if it failed.
globalThis.Promise = new Proxy(Promise, {
  construct() {
    throw new Fatal("a plugin's functions can't be async, nor make promises");
  },
});

export const plugin = {
  describe(config: string): object {
    try {
      return declare(create(JSON.parse(config)).contract);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      throw Object.assign(error, { payload: [{ setting: error.setting, message: error.message }] });
    }
  },

  open(config: string): void {
    opened = create(JSON.parse(config));
    opened.open?.();
  },

  write(batch: wit.Record[]): Written {
    collected.count = 0;
    const failures = opened.write(batch.map(withMethods)) ?? [];
    if (collected.count > 0 && failures.length === 0) {
      throw new Fatal("`write` must return the failures that `each` returns");
    }
    return failures;
  },
};

function declare(contract: Contract): object {
  const { key = [], version = [], mode = "latest", first, id = null, select = [] } = contract;
  const { tables = [], rawSql = false, hosts = [], redis = [] } = contract;
  const isExternal = hosts.length > 0 || redis.length > 0;
  const { maxBatch = isExternal ? 1 : 1000 } = contract;
  const flags = { ddl: contract.ddl, "required:soft-delete": contract.softDeletes, "required:fenced": contract.fenced };
  return {
    key,
    version,
    mode,
    first: first === undefined ? null : BigInt(first),
    id,
    effect: isExternal ? "external" : "transactional",
    needs: { tables, rawSql, hosts },
    maxBatch,
    select,
    extensions: Object.entries(flags)
      .filter(([, isSet]) => isSet)
      .map(([name]): [string, string] => [name, "true"])
      .concat(redis.map((url): [string, string] => ["required:redis", url])),
  };
}
