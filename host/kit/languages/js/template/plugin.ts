// Appends each account's entries to the table `ledger`. As plugin.js, without the types, it works too.

import { type Plugin, type Record, Reject, sql, type Value } from "keylane";

interface Entry {
  account: string;
  seq: number;
  cents: number;
}

export default function ledger(): Plugin {
  return {
    // keylane calls `write` with each key's records in version order, once.
    contract: { key: ["value.account"], version: ["value.seq"], mode: "sequence", tables: ["ledger"] },

    // After an exception the whole batch is rolled back. keylane finds the bad record, and holds it.
    write(batch) {
      sql.insert("ledger", ["account", "seq", "cents"], batch.map(row));
    },
  };
}

function row(record: Record): Value[] {
  const entry = record.json<Entry>();
  if (!Number.isSafeInteger(entry.cents)) {
    throw new Reject("`cents` must be a whole number");
  }
  return [entry.account, entry.seq, entry.cents];
}
