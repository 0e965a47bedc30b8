import { type Config, each, Fatal, http, type Plugin, Problem, type Record, Reject, sql } from "keylane";

export default function guest({ bad, careless, evolves, external }: Config): Plugin {
  if (bad) throw new Problem("it is bad", "bad");
  const extras = { ddl: Boolean(evolves), softDeletes: Boolean(evolves) };
  const needs = external ? { hosts: ["127.0.0.1"] } : { tables: ["t"], rawSql: true, ...extras };
  return {
    contract: { key: ["value.id"], version: ["value.v"], select: ["value.act", "value.x", "value.n"], ...needs },
    write(batch) {
      if (evolves) sql.ensureTable("t", batch, ["id"]);
      return each(batch, external ? post : apply).filter(() => !careless);
    },
  };
}

function post(record: Record): void {
  const value = record.json<{ x: string }>();
  http.check(http.send("POST", value.x, { headers: { "Idempotency-Key": record.token }, body: JSON.stringify(value) }));
}

function apply(record: Record): void {
  const [[key], [act, x, n]] = [record.key, record.values()];
  if (act === "reject") throw new Reject("told to reject");
  if (act === "fatal") throw new Fatal("told to stop");
  if (act === "async") [record].forEach(async () => explode());
  if (act === "crash") explode();
  if (act === "delete") return sql.remove("t", [[key]], { key: ["id"] });
  if (act === "update") return sql.update("t", ["id", "x"], [[key, x]], { key: ["id"] });
  if (act === "mark") return sql.softDelete("t", "x", [[x, key]], { key: ["id"] });
  sql.upsert("t", ["id", "x", "n"], [[key, x, n]], { key: ["id"] });
  const [[stored]] = sql.query("SELECT n FROM t WHERE id = ?", key);
  console.log("matched", sql.execute("UPDATE t SET copy = ? WHERE id = ?", stored, key), Math.random());
}

function explode(): void {
  throw new RangeError("told to crash");
}
