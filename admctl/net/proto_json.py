"""Protobuf messages as plain data. Unlike protobuf's own JSON, 64-bit numbers stay numbers."""

from typing import Any

from google.protobuf.message import Message


def to_dict(message: Message) -> dict[str, Any]:
    """Every field by its own name. One that is unset and has no default is None."""
    return {field.name: _field(message, field) for field in message.DESCRIPTOR.fields}


def _field(message: Message, field: Any) -> Any:
    value = getattr(message, field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        return dict(sorted(value.items()))
    if field.is_repeated:
        return [_single(each, field) for each in value]
    if field.has_presence and not message.HasField(field.name):
        return None
    return _single(value, field)


def _single(value: Any, field: Any) -> Any:
    if field.enum_type:
        return field.enum_type.values_by_number[value].name.partition("_")[2].lower()
    return to_dict(value) if field.message_type else value
