"""Prints the same orders as one of Confluent's serializers writes them, with the schemas that it registers.

Order 1 is written under a first schema. Order 2, and then a tombstone for order 3, are under a second, which adds a field.
The arguments are the format, and where a message names its schemas: `prefix` or `header`.
"""

import datetime
import decimal
import importlib
import json
import pathlib
import sys
import sysconfig
import tempfile

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from grpc_tools import protoc

HERE = pathlib.Path(__file__).parent
HEADERS: list[tuple[str, bytes]] = []
KEY = SerializationContext("orders", MessageField.KEY, HEADERS)
VALUE = SerializationContext("orders", MessageField.VALUE, HEADERS)
CONF = {"schema.id.serializer": header_schema_id_serializer} if sys.argv[2] == "header" else {}
AT = datetime.datetime(2026, 3, 1, 2, 0, 0, 123456, tzinfo=datetime.UTC)
TOTAL = "-12345678901234567890.05"
# Each order's id, the version of its schema, and whether it has a value.
ORDERS = [(1, 1, True), (3, 1, True), (2, 2, True), (3, 2, False)]
registry = SchemaRegistryClient.new_client({"url": "mock://"})


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "namespace": "shop", "fields": listed})


def avro(number, version):
    place = registry.register_schema_full_response(
        "shop/place", Schema(record("Place", city="string"), "AVRO")
    )
    text = record(
        "Order",
        id="long",
        v="int",
        total={"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
        day={"type": "int", "logicalType": "date"},
        at=["null", {"type": "long", "logicalType": "timestamp-micros"}],
        seal={"type": "fixed", "name": "Seal", "size": 2},
        state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
        place="Place",
        weight=["double", "null"],
        **({"note": ["null", "string"]} if version == 2 else {}),
    )
    schema = Schema(text, "AVRO", [SchemaReference("shop.Place", "shop/place", place.version)])
    order = {
        "id": number,
        "v": version,
        "total": decimal.Decimal(TOTAL),
        "day": datetime.date(1200, 3, 1),
        "at": AT,
    }
    order |= {"seal": b"\xff\x00", "state": "NEW", "place": {"city": "Köln"}, "weight": None, "note": "added"}
    key = AvroSerializer(registry, record("Key", id="long"), conf=CONF)({"id": number}, KEY)
    return key, AvroSerializer(registry, schema, conf=CONF)(order, VALUE)


def protobuf(number, version):
    module = importlib.import_module(f"order_v{version}_pb2")
    order = module.Events.Order(
        id=number, v=version, total={"value": TOTAL}, day={"year": 1200, "month": 3, "day": 1}
    )
    order.at.FromDatetime(AT)
    order.seal, order.place.city = b"\xff\x00", "Köln"
    if version == 2:
        order.note = "added"
    key = ProtobufSerializer(module.Key, registry, CONF)(module.Key(id=number), KEY)
    return key, ProtobufSerializer(module.Events.Order, registry, CONF)(order, VALUE)


def json_schema(number, version):
    def serialize(title, document, context):
        schema = json.dumps({"title": title, "type": "object", "required": list(document)})
        return JSONSerializer(schema, registry, conf=CONF)(document, context)

    order = {"id": number, "v": version, "total": TOTAL} | ({"note": "added"} if version == 2 else {})
    return serialize("Key", {"id": number}, KEY), serialize("Order", order, VALUE)


def routes():
    """Each path of the registry's REST interface, and its answer."""
    answers = {}
    for subject in registry.get_subjects():
        for version in registry.get_versions(subject):
            found = registry.get_version(subject, version)
            answer = found.schema.to_dict()
            # Confluent's registry answers with a schema's text, and others with the descriptor that was sent.
            if found.schema.schema_type == "PROTOBUF" and version == 2:
                answer["schema"] = (HERE / "order_v2.proto").read_text()
            answers[f"/schemas/ids/{found.schema_id}"] = answer
            answers[f"/schemas/guids/{found.guid}"] = answer
            answers[f"/subjects/{subject.replace('/', '%2F')}/versions/{version}"] = answer
    return answers


with tempfile.TemporaryDirectory() as generated:
    libraries = sysconfig.get_path("purelib")
    includes = [f"-I{folder}" for folder in (HERE, libraries, f"{libraries}/grpc_tools/_proto")]
    assert (
        protoc.main(["protoc", *includes, f"--python_out={generated}", *map(str, HERE.glob("*.proto"))]) == 0
    )
    sys.path.append(generated)
    messages = []
    for number, version, has_value in ORDERS:
        key, value = {"avro": avro, "protobuf": protobuf, "json": json_schema}[sys.argv[1]](number, version)
        headers = {name: content.hex() for name, content in HEADERS if has_value or "key" in name}
        messages.append({"key": key.hex(), "value": value.hex() if has_value else None, "headers": headers})
        HEADERS.clear()
print(json.dumps({"messages": messages, "routes": routes()}))
