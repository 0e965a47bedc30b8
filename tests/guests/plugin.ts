import { type Config, check, each, Fatal, fence, http, type Plugin, Problem, type Record, Reject, sql } from "keylane";

export default function guest({ bad, careless, evolves, external, fenced }: Config): Plugin {
  if (bad) throw new Problem("it is bad", "bad");
  const extras = { ddl: Boolean(evolves), softDeletes: Boolean(evolves) };
  const calls = { hosts: ["127.0.0.1"], fenced: Boolean(fenced), maxBatch: fenced ? 10 : undefined };
  const needs = external ? calls : { tables: ["t"], rawSql: true, ...extras };
  return {
    contract: { key: ["value.id"], version: ["value.v"], select: ["value.act", "value.x", "value.n"], ...needs },
    open() {
      if (!fenced || !check.requested()) return;
      http.check(http.send("GET", String(fenced)));
      check.warn(`the window is ${fence.windowMs()} ms`);
    },
    write(batch) {
      if (fenced) return fence.each(batch, (record, number) => put(String(fenced), record, number));
      if (evolves) sql.ensureTable("t", batch, ["id"]);
      return each(batch, external ? post : apply).filter(() => !careless);
    },
  };
}

function post(record: Record): void {
  const value = record.json<{ x: string }>();
  http.check(http.send("POST", value.x, { headers: { "Idempotency-Key": record.token }, body: JSON.stringify(value) }));
}

function put(url: string, record: Record, number: number): void {
  const headers = { "Keylane-Key": record.key[0], Fence: String(number) };
  const response = http.send("PUT", url, { headers, body: JSON.stringify(record.json()) });
  if (response.status === 412) throw new fence.Refused(Number(response.body));
  http.check(response);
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
