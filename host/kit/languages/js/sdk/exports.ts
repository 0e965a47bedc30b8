// Joins the default export of the plugin to the exports of the WIT.

import "./console";
import type * as wit from "keylane:sink/types@1.0.0";
import exported from "../plugin";
import { Problem, synchronous, type Written } from "./failures";
import type { Contract, Create, Plugin } from "./keylane";
import { withMethods } from "./record";

const create: Create = exported;
let opened: Plugin;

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
    synchronous(opened.open?.());
  },

  write(batch: wit.Record[]): Written {
    return synchronous(opened.write(batch.map(withMethods))) ?? [];
  },
};

function declare(contract: Contract): object {
  const { key = [], version = [], mode = "latest", first, id = null, select = [] } = contract;
  const { tables = [], rawSql = false, hosts = [], maxBatch = hosts.length > 0 ? 1 : 1000 } = contract;
  return {
    key,
    version,
    mode,
    first: first === undefined ? null : BigInt(first),
    id,
    effect: hosts.length > 0 ? "external" : "transactional",
    needs: { tables, rawSql, hosts },
    maxBatch,
    select,
    extensions: [],
  };
}
