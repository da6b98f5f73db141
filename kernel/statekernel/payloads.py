"""From what callers hold to a backend's payloads and back. Every load is verified."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import IO, Any, AnyStr

import msgspec

from statekernel.backends.base import Backend
from statekernel.core.journal.blobs import CHUNK_BYTES, check_size, verified
from statekernel.core.journal.payload_ref import PayloadRef, check_locator
from statekernel.core.names import Address
from statekernel.errors import InvalidInput

INLINE_BYTES = 50 << 10

Source = bytes | bytearray | memoryview | str | IO[bytes] | Iterable[bytes]
Wanted = PayloadRef | Mapping[str, Any] | str
"""A reference, its JSON form, or its locator."""

_BYTES = (bytes, bytearray, memoryview)


def put(backend: Backend, source: Source) -> PayloadRef:
    return backend.put_payload(_pieces(_blocks(source)))


def stream(backend: Backend, address: Address, wanted: Wanted) -> Generator[bytes, None, None]:
    """A payload that is not there raises at this call, and not at the first chunk."""
    if isinstance(wanted, str):
        ref = backend.describe_payload(check_locator(wanted))
    else:
        given = _as_ref(wanted)
        ref = backend.describe_payload(check_locator(given.locator))
        if (ref.sha256, ref.size) != (given.sha256, given.size):
            raise InvalidInput(
                f"the reference to {ref.locator} has the wrong SHA-256 or size. If the payload "
                "was redacted since, load it by its locator"
            )

    def chunks() -> Generator[bytes, None, None]:
        with closing(backend.payload_chunks(ref.locator)) as stored:
            yield from verified(address, ref, stored, backend.describe_payload)

    return chunks()


def delete(backend: Backend, wanted: Wanted) -> bool:
    locator = wanted if isinstance(wanted, str) else _as_ref(wanted).locator
    return backend.delete_payload(check_locator(locator))


def is_small(value: str | bytes) -> bool:
    if not isinstance(value, str | bytes):
        raise InvalidInput(f"inline_or_put takes str or bytes, not {type(value).__name__}")
    return len(value) < INLINE_BYTES and sum(map(len, _blocks(value))) < INLINE_BYTES


def as_kind(value: str | bytes, kind: type[AnyStr]) -> AnyStr:
    if kind not in (str, bytes):
        raise InvalidInput("inline_or_load gives str or bytes")
    try:
        return value if isinstance(value, kind) else kind(value, "utf-8")  # type: ignore[call-overload,no-any-return,arg-type,unused-ignore]
    except UnicodeError:
        raise InvalidInput("the value is not text in UTF-8") from None


def _as_ref(wanted: object) -> PayloadRef:
    try:
        return msgspec.convert(wanted, PayloadRef)
    except msgspec.ValidationError:
        raise InvalidInput("a payload is named by its PayloadRef or its locator") from None


def _blocks(source: Any) -> Iterable[Any]:
    if isinstance(source, (str, *_BYTES)):
        check_size(len(source))
        return _encoded(source) if isinstance(source, str) else [source]
    if hasattr(source, "read"):
        return iter(partial(source.read, CHUNK_BYTES), b"")
    if isinstance(source, Iterable) and not isinstance(source, Mapping):
        return source
    raise _not_bytes(source)


def _encoded(text: str) -> Iterator[bytes]:
    for start in range(0, len(text), CHUNK_BYTES):
        yield as_kind(text[start : start + CHUNK_BYTES], bytes)


def _pieces(blocks: Iterable[Any]) -> Iterator[bytes]:
    """None is empty or longer than a chunk."""
    size = 0
    for block in blocks:
        if not isinstance(block, _BYTES):
            raise _not_bytes(block)
        with memoryview(block) as view:
            check_size(size := size + view.nbytes)
            flat = view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes()
            for start in range(0, view.nbytes, CHUNK_BYTES):
                yield bytes(flat[start : start + CHUNK_BYTES])
            del flat  # Or the source could not resize a buffer that it uses again.


def _not_bytes(found: object) -> InvalidInput:
    return InvalidInput(
        "a payload is bytes, str, a file opened in binary mode or an iterable of bytes; "
        f"found {type(found).__name__}"
    )
