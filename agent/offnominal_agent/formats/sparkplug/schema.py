"""The part of Sparkplug B's protobuf schema that carries readings. Other fields are passed over."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_MESSAGES = {
    "Payload": [
        "uint64 timestamp 1",
        "repeated Metric metrics 2",
        "uint64 seq 3",
        "string uuid 4",
        "bytes body 5",
    ],
    "Metric": [
        "string name 1",
        "uint64 alias 2",
        "uint64 timestamp 3",
        "uint32 datatype 4",
        "bool is_historical 5",
        "bool is_null 7",
        "Properties properties 9",
        "oneof uint32 int_value 10",
        "oneof uint64 long_value 11",
        "oneof float float_value 12",
        "oneof double double_value 13",
        "oneof bool boolean_value 14",
        "oneof string string_value 15",
        "oneof bytes bytes_value 16",
        "oneof Template template_value 18",
    ],
    "Template": ["repeated Metric metrics 2", "bool is_definition 5"],
    "Properties": ["repeated string keys 1", "repeated Property values 2"],
    "Property": ["uint32 int_value 3", "uint64 long_value 4"],
}
# Protobuf merges every occurrence of a singular message, and appends to its repeated fields as it does.
# So under this second schema the same bytes parse into a column for each field of the metrics.
_MESSAGES["Columns"] = ["Column metrics 2"]
_MESSAGES["Column"] = [f"repeated {member.removeprefix('oneof ')}" for member in _MESSAGES["Metric"]]


def _classes(*names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for name, members in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for member in members:
            *marks, kind, member_name, number = member.split()
            label = "LABEL_REPEATED" if "repeated" in marks else "LABEL_OPTIONAL"
            type_ = {"type_name": f".{kind}"} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            field = message.field.add(name=member_name, number=int(number), label=label, **type_)
            if "oneof" in marks:
                field.oneof_index = 0
        if any(field.HasField("oneof_index") for field in message.field):
            message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


Payload, Columns = _classes("Payload", "Columns")
