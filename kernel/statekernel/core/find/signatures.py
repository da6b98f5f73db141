"""What a decoded value depends on besides its stored JSON, as text for the name of an index.

It must be the same in every process that runs the same code.

An index is rebuilt when its fields' types or defaults change, or the code that decodes an entry.
What a validator reads or imports only while it runs, such as a file, cannot be seen from here.
"""

from collections.abc import Callable
from enum import Enum
from typing import Any

from statekernel.core.codec.codec import dump_untyped
from statekernel.core.codec.errors import CodecError
from statekernel.core.codec.type_info import Field, fields_of, is_pydantic, reachable

_AFTER_DECODING = ("__post_init__", "__attrs_post_init__", "model_post_init")
# These hold addresses, or have no bearing on decoding. Defaults are signed by their values.
_UNSIGNED = ("ref", "schema_ref", "metadata", "serialization", "default", "default_factory")


def of_decoding(hint: Any, pydantic_schema: Any) -> str:
    """Code that runs as an entry is decoded may set any of its fields from any other."""
    classes = reachable(hint)
    models = [cls.__pydantic_core_schema__ for cls in classes if is_pydantic(cls)]  # type: ignore[attr-defined]
    roots = [_signed(each) for each in ([pydantic_schema] if pydantic_schema else models)]
    for cls in classes:
        roots += [(cls, getattr(cls, name)) for name in _AFTER_DECODING if hasattr(cls, name)]
        if issubclass(cls, Enum) and "_missing_" in vars(cls):
            roots.append((cls, vars(cls)["_missing_"]))
    if not roots:
        return ""
    from statekernel.core.find.code import describe  # Most hooks never need it.

    return f"{of_values(hint)} {describe(roots, classes)}"


def _signed(schema: Any) -> Any:
    if isinstance(schema, dict):
        is_step = isinstance(schema.get("type"), str)  # Otherwise its keys are the author's.
        return {k: _signed(v) for k, v in schema.items() if not (is_step and k in _UNSIGNED)}
    return [*map(_signed, schema)] if isinstance(schema, list | tuple) else schema


def of_values(hint: Any) -> str:
    return " ".join(sorted(map(_of_class, reachable(hint))))


def _of_class(cls: type) -> str:
    return " ".join([cls.__name__, *map(of_field, fields_of(cls) or ())])


def of_field(field: Field) -> str:
    return f"{field.name} {_default(field.default)}"


def _default(make: Callable[[], Any] | None) -> str:
    """One that differs each time has no part in the signature: no stored entry relies on it."""
    try:
        first, second = (dump_untyped(make and make(), any_zone=True) for _ in range(2))
    except CodecError:
        return ""
    return first.decode() if first == second else ""
