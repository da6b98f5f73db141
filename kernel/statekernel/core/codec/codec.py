"""Typed values to JSON and back, for msgspec, dataclass and pydantic types alike.

What `dump_with_copy` accepts, `decode` gives back equal. Anything else is a `CodecError` with its
path.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from types import GenericAlias
from typing import Any, Generic, TypeVar, get_args

import msgspec

from statekernel.core.codec.canonical import (
    drop_defaults,
    has_defaults,
    has_unsorted_sets,
    needs_tidying,
    spelt_one_way,
    stored_form,
)
from statekernel.core.codec.causes import (
    blame_alias,
    find_bad_scalar,
    find_in_json,
    why_not_encodable,
)
from statekernel.core.codec.errors import CodecError, explain
from statekernel.core.codec.roundtrip import (
    check_contained,
    check_encodable,
    check_extra_attributes,
    check_same,
    has_renamed_field,
    may_have_extra_attributes,
)
from statekernel.core.codec.type_info import (
    fields_of,
    is_path,
    is_pydantic,
    pydantic_adapter,
    reachable,
)
from statekernel.core.codec.zones import check_zones, may_have_times
from statekernel.core.document import raw
from statekernel.core.document.entries import BOUND, bound_index
from statekernel.core.document.log import Log
from statekernel.core.document.table import Table

T = TypeVar("T")

_EXHAUSTED = (RecursionError, MemoryError)  # Neither says that the value does not fit its type.

_sorted = msgspec.json.Encoder(order="sorted").encode
_well_formed = msgspec.json.Decoder(msgspec.Raw).decode


def _encode_model(serializer: Any, model: Any) -> bytes:
    data: bytes = serializer.to_json(model, by_alias=True, round_trip=True, warnings=False)
    _well_formed(data)  # A model can be configured to write NaN, which is not JSON.
    return data


def _encode_other(value: Any) -> Any:
    if isinstance(value, Table | Log):
        index = bound_index(value)
        if index is not None:
            return index
        return dict(value) if isinstance(value, Table) else list(value)
    if is_pydantic(type(value)):
        return msgspec.Raw(_encode_model(value.__pydantic_serializer__, value))
    if is_path(type(value)):
        return str(value)
    raise TypeError


def _decode_other(hint: Any, value: Any) -> Any:
    if (view := getattr(hint, "__origin__", hint)) in (Table, Log):
        if type(value) is int and BOUND.get():
            return BOUND.get()[value]
        entry = (get_args(hint) or [Any])[0]  # Outside a state, it is spelt out whole.
        plain = GenericAlias(dict, (str, entry)) if view is Table else GenericAlias(list, entry)
        return view(codec_for(plain).decode(raw.encode(value)))
    if is_pydantic(hint):
        return hint.__pydantic_validator__.validate_json(raw.encode(value))
    if is_path(hint) and isinstance(value, str):
        return hint(value)
    return value  # msgspec refuses it unless it is an instance of the hint.


_encode = msgspec.json.Encoder(enc_hook=_encode_other).encode


def _compares_all_fields(cls: type) -> bool:
    fields = fields_of(cls)
    if fields is None:
        return True
    code = getattr(cls.__eq__, "__code__", None)
    library_made = (
        code is None or code.co_filename.startswith("<") or "pydantic" in code.co_filename
    )
    return library_made and all(field.compared for field in fields)


def _is_flat_struct(hint: Any) -> bool:
    """Whether sorting the value gives just what sorting its parsed JSON would."""
    if not isinstance(hint, type) or not issubclass(hint, msgspec.Struct):
        return False
    untagged = hint.__struct_config__.tag is None
    return untagged and all(field.hint in (str, int, bool) for field in fields_of(hint) or ())


def _rounds_decimals(hint: Any, in_model: bool) -> bool:
    classes = reachable(hint)
    # By name, so that a state with no decimals does not import their module.
    has_decimals = any((cls.__module__, cls.__name__) == ("decimal", "Decimal") for cls in classes)
    return has_decimals and (in_model or any(map(is_pydantic, classes)))


class Codec(Generic[T]):
    """RecursionError, which callers report as the depth budget, and MemoryError pass through.

    With a `pydantic_config`, the hint is read as pydantic reads it inside a model so configured.
    """

    def __init__(self, hint: Any, pydantic_config: Any = None) -> None:
        self.hint = hint
        self._decode: Callable[[bytes], T]
        self._encode: Callable[[Any], bytes] = _encode
        self._by_pydantic = is_pydantic(hint) or pydantic_config is not None
        self._trust_equality = all(map(_compares_all_fields, reachable(hint)))
        self.pydantic_schema: Any = None
        if self._by_pydantic:
            adapter = pydantic_adapter(hint, pydantic_config)
            self.pydantic_schema = [adapter.core_schema, pydantic_config]
            validate = adapter.validator.validate_json
            self._decode = lambda data: validate(bytes(data))
            self._encode = partial(_encode_model, adapter.serializer)
        else:
            self._decode = msgspec.json.Decoder(hint, dec_hook=_decode_other).decode
        self._needs_tidying = needs_tidying(hint)
        self._may_have_extra_attributes = may_have_extra_attributes(hint)
        self._may_have_times = may_have_times(hint)
        self._any_order = self._needs_tidying and has_unsorted_sets(hint)
        self._rounds_decimals = _rounds_decimals(hint, pydantic_config is not None)
        self._has_defaults = has_defaults(hint)
        self._field_names = frozenset(f.name for c in reachable(hint) for f in fields_of(c) or ())
        self._is_plain = self._trust_equality and not self._needs_tidying
        self._spelt_one_way = pydantic_config is None and spelt_one_way(hint)
        self._is_flat = not self._has_defaults and _is_flat_struct(hint)

    def decode(self, data: bytes) -> T:
        try:
            return self._decode(data)
        except _EXHAUSTED:
            raise
        except Exception as error:
            raise explain(error) from None

    def decode_unless_renamed(self, stored: bytes) -> T:
        """As `decode`, but refuse to give a default where a stored field may have been renamed.

        A field that was only added, or only dropped, makes no value wrong.
        """
        value = self.decode(stored)
        # Up to its closing bracket, so that a field which was added last needs no closer look.
        if self._field_names and not (data := self.encode(value)).startswith(bytes(stored)[:-1]):
            given, kept = raw.parse(stored), raw.parse(data)
            if has_renamed_field(given, kept, self._field_names):
                check_contained(given, kept, same_values=False, any_order=self._any_order)
        return value

    def decode_sent(self, sent: bytes) -> T:
        """As `decode`, for JSON from outside, where a decimal may be spelt as a long number."""
        try:
            value = self.decode(sent)
        except CodecError as mismatch:
            raise (not mismatch.steps and find_in_json(sent)) or mismatch from None
        if self._rounds_decimals and (data := self.encode(value)) != sent:
            from statekernel.core.codec.decimals import quote_rounded

            return self.decode(quote_rounded(sent, data))
        return value

    def encode(self, value: T) -> bytes:
        """The stored form of a value that `decode` made and nothing has touched since."""
        data = self._encode_as_is(value)
        return bytes(stored_form(value, data, _encode)) if self._needs_tidying else data

    def dump_with_copy(self, value: T) -> tuple[bytes, T | None]:
        """The stored form, proved by reading it back; and that copy, if `decode` gives the same."""
        if self._is_plain:
            try:
                back = self._decode(data := self._encode(value))
                if back == value:
                    if self._may_have_extra_attributes:
                        check_extra_attributes(value, back)
                    if self._may_have_times:
                        check_zones(value, back, untyped=False)
                    return data if self._spelt_one_way else self._encode(back), back
            except Exception:
                pass  # The long way round meets the same failure, and explains it.
        return self.encode(self.read_back(value)), None

    def read_back(self, value: T, *, any_zone: bool = False) -> T:
        try:
            return self._read_back(value, any_zone)
        except CodecError as mismatch:
            raise blame_alias(mismatch, self.hint) from None

    def _read_back(self, value: T, any_zone: bool) -> T:
        data = self._encode_as_is(value)
        try:
            back = self.decode(data)
        except CodecError:
            if bad := find_bad_scalar(value):
                raise bad from None
            if not self._by_pydantic:
                check_encodable(value, _check_model)
            raise
        if self._may_have_extra_attributes:
            check_extra_attributes(value, back)
        try:
            same = self._trust_equality and bool(back == value)
        except Exception:
            same = False  # The walk meets the same comparison, and knows its path.
        # A time under `Any` comes back as text, so an equal copy has none there.
        if not any_zone and (self._may_have_times or not same):
            check_zones(value, back, untyped=not same)
        if not same and check_same(value, back, self.hint, _check_model):
            return self.decode(bytes(stored_form(value, data, _encode, untyped=True)))
        return back

    def accept(self, sent: bytes) -> tuple[T, bytes]:
        """JSON from outside, as a value and in its stored form. Unknown fields are refused."""
        try:
            value = self.decode_sent(sent)
            data = self.encode(value)
            if data != sent:
                value = self._read_back(value, any_zone=False)
                data = self.encode(value)
                check_known(sent, data)
        except CodecError as mismatch:
            raise blame_alias(mismatch, self.hint) from None
        return value, data

    def check_holds(self, stored: bytes) -> None:
        """Refuse stored JSON that decoding and encoding again would change, defaults apart."""
        data = self.encode(self.decode(stored))
        if data != bytes(stored):
            check = partial(check_contained, same_values=True, any_order=self._any_order)
            check(raw.parse(stored), raw.parse(data))
            if (again := self.encode(self.decode(stored))) != data:
                try:
                    check(raw.parse(data), raw.parse(again))
                except CodecError as mismatch:
                    raise CodecError(
                        "a new field's default is not constant", mismatch.steps
                    ) from None

    def essence(self, value: T, data: bytes, sent: bytes) -> bytes:
        """The same bytes for the same input, whatever its key order and written-out defaults."""
        if self._is_flat:
            return _sorted(value)
        parts = raw.parse(data)
        if self._has_defaults:
            drop_defaults(value, parts, parts if sent == data else raw.parse(sent))
        return _sorted(parts)

    def _encode_as_is(self, value: T) -> bytes:
        try:
            return self._encode(value)
        except _EXHAUSTED:
            raise
        except Exception:
            raise why_not_encodable(value, self._encode_part()) from None

    def _encode_part(self) -> Callable[[Any], bytes]:
        if not self._by_pydantic:
            return _encode
        from pydantic_core import to_json

        return to_json


codec_for: Callable[[Any], Codec[Any]] = lru_cache(maxsize=256)(Codec)


def _check_model(model: Any) -> None:
    codec_for(type(model)).read_back(model, any_zone=True)  # Zones are checked from the top.


_ANY: Codec[Any] = Codec(Any)


def check_known(sent: bytes, kept: bytes) -> None:
    check_contained(_ANY.decode(sent), raw.parse(kept), same_values=False, any_order=True)


def dump_untyped(value: Any, *, any_zone: bool = False) -> bytes:
    """The JSON form of an untyped value, with its sets sorted.

    `any_zone` is for what is neither an event nor a state: there a time gives its offset.
    """
    data = _ANY._encode_as_is(value)
    if _ANY.decode(data) == value:
        return data
    if not any_zone:
        check_zones(value, None, untyped=True)
    check_encodable(value, _check_model)
    tidy = stored_form(value, data, _encode, untyped=True)
    return raw.encode(_ANY.decode(tidy))  # Compacts any Raw inside.
