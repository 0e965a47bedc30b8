import type { Config, Plugin, Record } from "keylane";
import { check, each, Fatal, fence, http, Problem, Reject, redis, sql } from "keylane";

const SCRIPT = "return {7, {'é', false}, redis.call('GET', KEYS[1])}";

export default function guest({ bad, careless, evolves, external, fenced, redis: url }: Config): Plugin {
  if (bad) throw new Problem("it is bad", "bad");
  const extras = { ddl: Boolean(evolves), softDeletes: Boolean(evolves) };
  const calls = { hosts: ["127.0.0.1"], fenced: Boolean(fenced), maxBatch: fenced ? 10 : undefined };
  const needs = url ? { redis: [String(url)] } : external ? calls : { tables: ["t"], rawSql: true, ...extras };
  return {
    contract: { key: ["value.id"], version: ["value.v"], select: ["value.act", "value.x", "value.n"], ...needs },
    open() {
      if (!fenced || !check.requested()) return;
      http.check(http.send("GET", String(fenced)));
      check.warn(`the window is ${fence.windowMs()} ms`);
    },
    write(batch) {
      if (url) return each(batch, (record) => push(String(url), record));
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

function push(url: string, record: Record): void {
  const [act, name] = record.values();
  if (act) redis.run(url, String(act));
  const [, reply] = redis.send(url, [
    ["SET", "byte", Uint8Array.of(255)],
    ["EVAL", SCRIPT, 1, "byte"],
  ]);
  const [number, [text, nil], byte] = reply as [number, [string, null], Uint8Array];
  if (nil === null) redis.run(url, "RPUSH", String(name), number, text, byte, url);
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
