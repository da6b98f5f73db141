"""Finding the definitions in the modules that a command names. Code never arrives over HTTP."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from statekernel import Definition, InvalidInput, StateError
from statekernel.errors import origin_of
from statekernel.locations import path_digest


def load_definitions(references: list[str]) -> list[Definition[Any, Any]]:
    """Each reference is `file.py` or `package.module`, with `:name` to take just one definition."""
    found: dict[str, Definition[Any, Any]] = {}
    for reference in references:
        source, name = _split(reference)
        members = vars(load_module(source))
        candidates = [members.get(name)] if name else members.values()
        definitions = [value for value in candidates if isinstance(value, Definition)]
        if not definitions:
            raise InvalidInput(f"{reference} has no definition; assign one with sk.define_state")
        for definition in definitions:
            if found.setdefault(definition.name, definition) is not definition:
                raise InvalidInput(
                    f"two definitions are named {definition.name}; pick one with {source}:NAME"
                )
    return list(found.values())


def _split(reference: str) -> tuple[str, str]:
    source, _, name = reference.rpartition(":")
    return (source, name) if source and name.isidentifier() else (reference, "")


def _is_file(source: str) -> bool:
    return source.endswith(".py") or os.sep in source


def names_a_file(reference: str) -> bool:
    return _is_file(_split(reference)[0])


def code_folder(reference: str) -> str:
    """The folder of a file, or of a module's top package. No code is run to find it."""
    source, _ = _split(reference)
    folder = _make_importable(source)
    if _is_file(source):
        return folder
    top = source.partition(".")[0]
    if not top or (spec := find_spec(top)) is None:
        raise InvalidInput(f"cannot load {source}: there is no such module")
    return next(iter(spec.submodule_search_locations or ()), os.path.dirname(spec.origin or ""))


def _make_importable(source: str) -> str:
    if _is_file(source) and not os.path.isfile(source):
        raise InvalidInput(f"cannot load {source}: there is no such file")
    folder = os.path.dirname(os.path.realpath(source)) if _is_file(source) else os.getcwd()
    if folder not in sys.path:
        sys.path.append(folder)
    return folder


def load_module(source: str) -> ModuleType:
    _make_importable(source)
    sys.dont_write_bytecode = True  # Nothing is written under the author's code.
    try:
        return _load_file(os.path.realpath(source)) if _is_file(source) else import_module(source)
    except StateError:
        raise
    except (ImportError, SyntaxError) as error:
        raise InvalidInput(f"cannot load {source}: {type(error).__name__}: {error}") from None
    except (Exception, SystemExit) as error:
        raise InvalidInput(f"cannot load {source}: {origin_of(error)}: {error}") from None


def _load_file(path: str) -> ModuleType:
    """Under its own name if that is free, so that a sibling importing it gets the same module."""
    stem = os.path.splitext(os.path.basename(path))[0]
    for name in (stem, f"{stem}_{path_digest(path)}"):
        if getattr(sys.modules.get(name), "__file__", None) == path:
            return sys.modules[name]
        if name not in sys.modules and name not in sys.stdlib_module_names:
            break
    spec = spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
