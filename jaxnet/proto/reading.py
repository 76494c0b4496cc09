"""Parses messages from files that may be binary, text, cut off or damaged."""

from __future__ import annotations

import re
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message

from jaxnet.errors import DataError

_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def _check_text_fields(message: Message) -> None:
    """The parser accepts names that are not UTF-8, and hands them over as bytes."""
    for field, value in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            for item in [value] if isinstance(value, str | bytes | Message) else value:
                if isinstance(item, bytes):
                    raise DecodeError(f"the field '{field.name}' is not text")
                if isinstance(item, Message):
                    _check_text_fields(item)


def parse_binary(message_class: Any, data: bytes, source: str) -> Any:
    try:
        message = message_class.FromString(data)
        _check_text_fields(message)
    except (DecodeError, UnicodeDecodeError) as error:
        what = f"{source} is cut off, damaged or not a {message_class.DESCRIPTOR.name}"
        raise DataError(what, got=str(error)) from None
    return message


def parse(message_class: Any, data: bytes | str, source: str) -> Any:
    """A message from its binary or text form. `source` names the data in an error."""
    data = data.encode() if isinstance(data, str) else data
    if _CONTROL_BYTES.search(data):
        return parse_binary(message_class, data, source)
    try:
        return text_format.Parse(data.decode("utf-8-sig"), message_class())
    except (text_format.ParseError, ValueError, RecursionError) as error:
        try:  # a short binary message can look like text
            return parse_binary(message_class, data, source)
        except DataError as failure:
            raise DataError(failure.what, got=f"{error!s:.200}") from None
