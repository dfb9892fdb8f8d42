"""TFRecord framing, and the fields that we read of `tf.train.Example` and android_env's accessibility forest."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import count
from pathlib import Path
from typing import Any

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from faithful_agent.core.errors import InputError, located

_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
_GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)


def masked_crc(content: bytes) -> int:
    crc: int = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_tfrecord(path: Path) -> bool:
    try:
        with _open(path) as file:
            header = file.read(_HEADER.size)
    except _GZIP_ERRORS:
        return False
    return len(header) == _HEADER.size and _HEADER.unpack(header)[1] == masked_crc(header[:8])


def records(path: Path, max_mib: float) -> Iterator[tuple[str, bytes]]:
    """Each record's place, for messages, and its payload."""
    with _open(path) as file:
        for number in count(1):
            place = f"{path}, record {number}"
            with located(place):
                try:
                    payload = _next_payload(file, max_mib)
                except (*_GZIP_ERRORS, struct.error):
                    raise InputError("the shard is cut off or damaged; download it again") from None
            if payload is None:
                return
            yield place, payload


def _open(path: Path) -> BufferedIOBase:
    with path.open("rb") as file:
        compressed = file.read(3) == b"\x1f\x8b\x08"
    return gzip.open(path) if compressed else path.open("rb")


def _next_payload(file: BufferedIOBase, max_mib: float) -> bytes | None:
    header = file.read(_HEADER.size)
    if not header:
        return None
    length, checksum = _HEADER.unpack(header)
    _verify(header[:8], checksum)
    if length > max_mib * 2**20:
        raise InputError(f"the record is over the limit of {max_mib:g} MiB (ingest.limits.record_mib)")
    payload = file.read(length)
    _verify(payload, *_FOOTER.unpack(file.read(_FOOTER.size)))
    return payload


def _verify(content: bytes, checksum: int) -> None:
    if masked_crc(content) != checksum:
        raise InputError("bad checksum; download the shard again")


# Protobuf skips fields that a schema leaves out, so these few lines stand in for TensorFlow and android_env.

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "bool": _Field.TYPE_BOOL,
    "bytes": _Field.TYPE_BYTES,
    "int32": _Field.TYPE_INT32,
    "int64": _Field.TYPE_INT64,
}

# message -> field -> (number, type); "[]" marks a repeated field. Strings are bytes: phones emit broken UTF-8.
_SCHEMA = {
    "BytesList": {"value": (1, "bytes[]")},
    "Int64List": {"value": (1, "int64[]")},
    "Feature": {"bytes_list": (1, "BytesList"), "int64_list": (3, "Int64List")},
    "Entry": {"key": (1, "bytes"), "value": (2, "Feature")},
    "Features": {"feature": (1, "Entry[]")},
    "Example": {"features": (1, "Features")},
    "Bounds": {"left": (1, "int32"), "top": (2, "int32"), "right": (3, "int32"), "bottom": (4, "int32")},
    "Node": {
        "bounds": (2, "Bounds"),
        "class_name": (3, "bytes"),
        "description": (4, "bytes"),
        "hint": (5, "bytes"),
        "package": (6, "bytes"),
        "text": (7, "bytes"),
        "resource_id": (10, "bytes"),
        "checkable": (12, "bool"),
        "checked": (13, "bool"),
        "clickable": (14, "bool"),
        "editable": (15, "bool"),
        "focused": (18, "bool"),
        "password": (20, "bool"),
        "scrollable": (21, "bool"),
        "selected": (22, "bool"),
        "visible": (23, "bool"),
    },
    "Tree": {"nodes": (1, "Node[]")},
    "Window": {"bounds": (1, "Bounds"), "layer": (4, "int32"), "type": (6, "int32"), "tree": (11, "Tree")},
    "Forest": {"windows": (1, "Window[]")},
}


def _build_pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="android_control.proto", syntax="proto3")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declared) in fields.items():
            kind = declared.removesuffix("[]")
            message.field.add(
                name=field_name,
                number=number,
                label=_Field.LABEL_OPTIONAL if kind == declared else _Field.LABEL_REPEATED,
                type=_SCALARS.get(kind, _Field.TYPE_MESSAGE),
                type_name=None if kind in _SCALARS else f".{kind}",
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _build_pool()
Example: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Example"))
Forest: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Forest"))
