import random

import keylane
from keylane import Contract, Fatal, Problem, Record, Reject, Written, check, each, fence, http, redis, sql

SCRIPT = "return {7, {'é', false}, redis.call('GET', KEYS[1])}"


@keylane.export
class Guest(keylane.Plugin):
    def contract(self) -> Contract:
        if "bad" in self.config:
            raise Problem("it is bad", setting="bad")
        external = "external" in self.config or "redis" in self.config
        return Contract(
            key=["value.id"],
            version=["value.v"],
            select=["value.act", "value.x", "value.n"],
            hosts=["127.0.0.1"] if external else [],
            tables=[] if external else ["t"],
            raw_sql=not external,
            ddl="evolves" in self.config,
            soft_deletes="evolves" in self.config,
            redis=[self.setting("redis")] if "redis" in self.config else [],
            fenced="fenced" in self.config,
            max_batch=10 if "fenced" in self.config else None,
        )

    def open(self) -> None:
        if "fenced" in self.config and check.requested():
            http.check(http.send("GET", self.setting("fenced")))
            check.warn(f"the window is {fence.window() * 1000:.0f} ms")

    def put(self, record: Record, number: int) -> None:
        headers = {"Keylane-Key": record.key[0], "Fence": str(number)}
        response = http.send("PUT", self.setting("fenced"), headers=headers, body=record.body())
        if response.status == 412:
            raise fence.Refused(int(response.body))
        http.check(response)

    def push(self, record: Record) -> None:
        url = self.setting("redis")
        act, name, _ = record.values()
        if act:
            redis.run(url, str(act))
        match redis.send(url, [["SET", "byte", b"\xff"], ["EVAL", SCRIPT, 1, "byte"]]):
            case ["OK", [int(number), [str(text), None], bytes(byte)]]:
                redis.run(url, "RPUSH", str(name), number, text, byte, url)

    def write(self, batch: list[Record]) -> Written:
        if "redis" in self.config:
            return each(batch, self.push)
        if "fenced" in self.config:
            return fence.each(batch, self.put)
        if "evolves" in self.config:
            sql.ensure_table("t", batch, key=["id"])
        failures = each(batch, post if "external" in self.config else apply)
        return [] if "careless" in self.config else failures


def post(record: Record) -> None:
    headers = {"Idempotency-Key": record.token}
    http.check(http.send("POST", record.json()["x"], headers=headers, body=record.body()))


def apply(record: Record) -> object:
    (key,), (act, x, n) = record.key, record.values()
    match act:
        case "reject":
            raise Reject("told to reject")
        case "fatal":
            raise Fatal("told to stop")
        case "async":
            return later()
        case "crash":
            explode()
        case "delete":
            sql.delete("t", [[key]], key=["id"])
        case "update":
            sql.update("t", ["id", "x"], [[key, x]], key=["id"])
        case "mark":
            sql.soft_delete("t", "x", [[x, key]], key=["id"])
        case _:
            sql.upsert("t", ["id", "x", "n"], [[key, x, n]], key=["id"])
            ((stored,),) = sql.query("SELECT n FROM t WHERE id = ?", key)
            print("matched", sql.execute("UPDATE t SET copy = ? WHERE id = ?", stored, key), random.random())
    return None


async def later() -> None:
    pass


def explode() -> None:
    raise ValueError("told to crash")
