"""Keeps a search index at each product's newest revision, through Elasticsearch's bulk API."""

import json
from typing import Any
from urllib.parse import quote, urlsplit

import keylane
from keylane import Contract, Record, Reject, Retry, Written, each, http


@keylane.export
class SearchIndex(keylane.Plugin):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self.url = f"{self.setting('url')}/{quote(self.setting('index'))}/_bulk"

    def contract(self) -> Contract:
        server = urlsplit(self.url).netloc
        return Contract(key=["value.sku"], version=["value.revision"], hosts=[server], max_batch=1000)

    def write(self, batch: list[Record]) -> Written:
        body = b"".join(action(record) for record in batch)
        response = http.send("PUT", self.url, headers={"Content-Type": "application/x-ndjson"}, body=body)
        http.check(response)
        reply = json.loads(response.body)
        # The response's items are in the order of the batch.
        return each(reply["items"], check_item) if reply.get("errors") else []


def action(record: Record) -> bytes:
    """With the revision as an external version, the index refuses a request that arrives late."""
    target = {"_id": record.key[0], "version": int(record.version[0]), "version_type": "external_gte"}
    if record.is_delete:
        return json.dumps({"delete": target}).encode() + b"\n"
    # JSON has line breaks only between its tokens, and the API allows none.
    return json.dumps({"index": target}).encode() + b"\n" + record.body().replace(b"\n", b" ") + b"\n"


def check_item(item: dict[str, Any]) -> None:
    (result,) = item.values()
    if result["status"] == 429 or result["status"] >= 500:
        raise Retry("the index is busy")
    # 409 means that the index has a newer revision already.
    if "error" in result and result["status"] != 409:
        raise Reject(f"the index refuses it: {result['error'].get('reason')}")
