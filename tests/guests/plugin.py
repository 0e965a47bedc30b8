import random

import keylane
from keylane import Contract, Fatal, Problem, Record, Reject, Written, each, http, sql


@keylane.export
class Guest(keylane.Plugin):
    def contract(self) -> Contract:
        if "bad" in self.config:
            raise Problem("it is bad", setting="bad")
        external = "external" in self.config
        return Contract(
            key=["value.id"],
            version=["value.v"],
            select=["value.act", "value.x", "value.n"],
            hosts=["127.0.0.1"] if external else [],
            tables=[] if external else ["t"],
            raw_sql=not external,
            ddl="evolves" in self.config,
            soft_deletes="evolves" in self.config,
        )

    def write(self, batch: list[Record]) -> Written:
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
