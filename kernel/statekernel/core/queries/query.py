"""A query: a function of the state, with its arguments and its result in JSON.

Its signature is checked when the state is defined. Its codecs are made on first use.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from inspect import (
    Parameter,
    getdoc,
    isasyncgenfunction,
    iscoroutinefunction,
    isgeneratorfunction,
    signature,
    unwrap,
)
from math import inf
from types import SimpleNamespace
from typing import Any, get_args, get_type_hints

import msgspec

from statekernel.core.codec.canonical import deepest
from statekernel.core.codec.codec import Codec
from statekernel.core.codec.errors import CodecError
from statekernel.core.codec.type_checks import check_storable
from statekernel.core.codec.type_info import is_pydantic, reachable
from statekernel.core.document import raw
from statekernel.errors import InvalidDefinition, InvalidInput

_NOT_PLAIN = (iscoroutinefunction, isgeneratorfunction, isasyncgenfunction)
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Query:
    """`parameters` are those after the state, and `hints` has their types and that of `return`."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        if not callable(function) or any(test(function) for test in _NOT_PLAIN):
            raise TypeError(f"query {name} must be a plain function, neither async nor a generator")
        declared = signature(function)
        parameters = list(declared.parameters.values())
        if not parameters or parameters.pop(0).kind not in _BY_POSITION:
            raise TypeError(f"query {name} must take the state as its first parameter")
        for parameter in parameters:
            _check_parameter(name, parameter)
        self.name, self.function = name, function
        self.parameters = {each.name: each for each in parameters}
        self.required = [each.name for each in parameters if each.default is each.empty]
        self._positional = [each.name for each in parameters if each.kind in _BY_POSITION]
        self._source = unwrap(getattr(function, "func", function))  # That of a `partial`.
        returns = (
            Any if declared.return_annotation is declared.empty else declared.return_annotation
        )
        self.hints = self._resolve({p.name: p.annotation for p in parameters} | {"return": returns})

    def _resolve(self, annotations: dict[str, Any]) -> dict[str, Any]:
        hints = {}
        for key, annotation in annotations.items():
            what = f"the result of query {self.name}" if key == "return" else self._what(key)
            try:
                holder = SimpleNamespace(__annotations__={key: annotation})
                names = getattr(self._source, "__globals__", {})
                hints[key] = hint = get_type_hints(holder, names, include_extras=True)[key]
                if not needs_pydantic(hint):
                    msgspec.json.Decoder(hint)
            except (NameError, TypeError) as error:
                raise TypeError(f"{what} has a type that cannot be used: {error}") from None
            if msgspec.Raw in reachable(hint):
                raise TypeError(f"in {what}: msgspec.Raw is never validated; use Any")
            if not needs_pydantic(hint):
                check_storable(hint, what)
        return hints

    @property
    def description(self) -> str:
        return getdoc(self._source) or ""

    @cached_property
    def codecs(self) -> dict[str, Codec[Any]]:
        try:
            return {k: Codec(h, {} if needs_pydantic(h) else None) for k, h in self.hints.items()}
        except (TypeError, RuntimeError) as error:  # pydantic's are among these.
            message = f"query {self.name} has a type that cannot be used: {error}"
            raise InvalidDefinition(message) from None

    @cached_property
    def deepest_result(self) -> float:
        hint = self.hints["return"]
        return inf if needs_pydantic(hint) else deepest(hint)

    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a call in Python, each under its parameter's name."""
        if len(args) > len(self._positional):
            most = len(self._positional)
            raise InvalidInput(f"query {self.name} takes at most {most} positional arguments")
        given = dict(zip(self._positional, args, strict=False))
        for key in given.keys() & kwargs.keys():
            raise InvalidInput(f"{self._what(key)} was given twice")
        return {**given, **kwargs}

    def accept(self, args: bytes) -> dict[str, tuple[Any, bytes]]:
        """Each argument in a JSON object, as a value and in its stored form."""
        try:
            given = raw.split_object(args)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise InvalidInput(f"the arguments of {self.name} must be a JSON object") from None
        accepted = {}
        for key, sent in given.items():
            try:
                accepted[key] = self.codec_of(key).accept(bytes(sent))
            except CodecError as mismatch:
                raise self.invalid(mismatch.under(key)) from None
        for key in self.required:
            if key not in given:
                raise InvalidInput(f"{self._what(key)} is required")
        return accepted

    def codec_of(self, parameter: str) -> Codec[Any]:
        if parameter not in self.parameters:
            known = ", ".join(self.parameters)
            takes = f"its parameters are: {known}" if known else "it takes none"
            raise InvalidInput(f"query {self.name} has no parameter {parameter[:128]!r}; {takes}")
        return self.codecs[parameter]

    def dump(self, result: Any) -> bytes:
        """Raises `CodecError` unless the declared type reads it back."""
        codec = self.codecs["return"]
        try:
            return codec.dump_with_copy(result)[0]
        except CodecError:  # A time in a named zone cannot be stored, but can give its offset.
            return codec.encode(codec.read_back(result, any_zone=True))

    def invalid(self, mismatch: CodecError) -> InvalidInput:
        return InvalidInput(f"an argument of query {self.name} is not valid: {mismatch}")

    def _what(self, parameter: str) -> str:
        return f"parameter {parameter} of query {self.name}"


def needs_pydantic(hint: Any) -> bool:
    """msgspec reads no union of models, and would ignore pydantic's constraints."""
    classes = reachable(hint)
    if any(issubclass(cls, msgspec.Struct) for cls in classes):
        return False
    return any(map(is_pydantic, classes)) or _mentions_pydantic(hint)


def _mentions_pydantic(hint: Any) -> bool:
    module = getattr(hint, "__module__", None) or ""
    return module.startswith(("pydantic", "annotated_types")) or any(
        map(_mentions_pydantic, get_args(hint))
    )


def _check_parameter(query: str, parameter: Parameter) -> None:
    what = f"parameter {parameter.name} of query {query}"
    if parameter.kind not in _BY_NAME:
        raise TypeError(
            f"{what} is {parameter.kind.description}, but callers give each argument by its "
            "name; declare ordinary parameters, and take many values as a list or a dict"
        )
    if parameter.annotation is parameter.empty:
        raise TypeError(f"{what} needs a type annotation, such as `{parameter.name}: str`")
    if parameter.name in ("instance", "revision"):
        raise ValueError(f"{what} needs another name, as every query's MCP tool has that one")
