"""The few messages of the kubelet's device plugin API, v1beta1, that the plugin needs.

Each of their fields is text or another message. So these lines stand in for protobuf, its compiler and generated code.
"""

from collections.abc import Iterable


def _field(number: int, value: str | bytes) -> bytes:
    data = value.encode() if isinstance(value, str) else value
    head, length = [number << 3 | 2], len(data)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + data


def _texts(*values: str) -> bytes:
    return b"".join(_field(number, value) for number, value in enumerate(values, 1))


def register_request(endpoint: str, resource: str) -> bytes:
    return _texts("v1beta1", endpoint, resource)


def list_and_watch_response(is_healthy: dict[str, bool]) -> bytes:
    return b"".join(_field(1, _texts(name, "Healthy" if well else "Unhealthy")) for name, well in is_healthy.items())


def allocate_response(paths: Iterable[str]) -> bytes:
    """The kubelet asks for one container at a time."""
    return _field(1, b"".join(_field(3, _texts(path, path, "rw")) for path in paths))
