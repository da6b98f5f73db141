"""Bringing a stored revision to the definition's version, in memory."""

from typing import Any

from statekernel.core import raw
from statekernel.core.codec import dump_untyped
from statekernel.core.definition import Definition
from statekernel.core.document import Document
from statekernel.core.journal import Revision
from statekernel.core.misfit import Misfit
from statekernel.errors import MigrationFailure, MigrationMissing, VersionMismatch, origin_of


def check_not_newer(definition: Definition[Any, Any], version: int) -> None:
    if version > definition.version:
        raise VersionMismatch(
            f"{definition.name} is stored at version {version}, but this program has version "
            f"{definition.version}; restart it with the newer code"
        )


def current_document(definition: Definition[Any, Any], revision: Revision) -> Document:
    check_not_newer(definition, revision.version)
    if revision.version == definition.version:
        return revision.document
    targets = range(revision.version + 1, definition.version + 1)
    for target in targets:
        if target not in definition.migrations:
            raise MigrationMissing(
                f"{definition.name} is stored at version {revision.version}, and nothing leads to "
                f"version {target}; add migrations={{{target}: step}}"
            )
    data = revision.document.json()
    for target in targets:
        data = _run_step(definition, target, data)
    try:
        document = definition.state_codec.accept(data)
    except (Misfit, RecursionError) as misfit:
        raise MigrationFailure(
            f"migrating {definition.name} to version {definition.version} gave a state that the "
            f"schema does not hold: {misfit}"
        ) from None
    return document


def _run_step(definition: Definition[Any, Any], target: int, data: bytes) -> bytes:
    state = raw.parse(data)
    what = f"the step that migrates {definition.name} to version {target}"
    try:
        returned = definition.migrations[target](state)
    except Exception as error:
        raise MigrationFailure(f"{what} raised {origin_of(error)}") from None
    try:
        return dump_untyped(state if returned is None else returned)
    except (Misfit, RecursionError) as misfit:
        raise MigrationFailure(f"{what} gave a state that cannot be stored: {misfit}") from None
