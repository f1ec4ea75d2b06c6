"""Just enough protobuf to write OTLP trace requests, so that the benchmarks need no packages."""

import struct
from collections.abc import Iterable, Mapping

Attributes = Mapping[str, str | int]


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _field(number: int, payload: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _attributes(field: int, attributes: Attributes) -> bytes:
    def value(item: str | int) -> bytes:
        return _field(1, item.encode()) if isinstance(item, str) else b"\x18" + _varint(item)

    return b"".join(_field(field, _field(1, key.encode()) + _field(2, value(item))) for key, item in attributes.items())


def span_attributes(attributes: Attributes) -> bytes:
    """Encoded attributes can be joined, and reused between spans."""
    return _attributes(9, attributes)


def span(
    trace_id: bytes, span_id: bytes, parent_id: bytes, name: str, times: tuple[int, int], attributes: bytes
) -> bytes:
    ids = b"\x0a\x10" + trace_id + b"\x12\x08" + span_id + (b"\x22\x08" + parent_id if parent_id else b"")
    return _field(2, ids + _field(5, name.encode()) + struct.pack("<BQBQ", 0x39, times[0], 0x41, times[1]) + attributes)


_IDS_AND_TIMES = struct.Struct("<2s16s2sQ2s8sBQBQ")


def span_template(name: str, attributes: bytes) -> tuple[bytes, bytes]:
    """What goes before and after `ids_and_times` to make a span."""
    tail = _field(5, name.encode()) + attributes
    return b"\x12" + _varint(_IDS_AND_TIMES.size + len(tail)), tail


def ids_and_times(trace_id: bytes, span_id: int, parent_id: bytes, start: int, end: int) -> bytes:
    return _IDS_AND_TIMES.pack(
        b"\x0a\x10", trace_id, b"\x12\x08", span_id, b"\x22\x08", parent_id, 0x39, start, 0x41, end
    )


def request(spans: Iterable[bytes]) -> bytes:
    resource = _field(1, _attributes(1, {"service.name": "bench"}))
    scope = _field(1, _field(1, b"bench"))
    return _field(1, resource + _field(2, scope + b"".join(spans)))
