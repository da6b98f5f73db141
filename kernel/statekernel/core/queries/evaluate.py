"""One query against one revision. Whatever the query does, the revision is untouched."""

from typing import Any

from statekernel.core.codec.errors import CodecError
from statekernel.core.definition import Definition
from statekernel.core.journal.journal import Revision
from statekernel.core.migrate import current_document
from statekernel.core.reduce import make_sendable
from statekernel.errors import BY_CODE, InvalidState, ReducerFailure, origin_of

_STATE_ERRORS = tuple(BY_CODE.values())


def accept_arguments(
    definition: Definition[Any, Any], name: str, args: bytes
) -> dict[str, tuple[Any, bytes]]:
    query = definition.query(name)
    definition.budgets.check_value(args, f"the input of query {name}")
    return query.accept(args)


def evaluate(definition: Definition[Any, Any], revision: Revision, name: str, args: bytes) -> bytes:
    """From a JSON object of arguments to the result's JSON. Nothing of the state outlives it."""
    query = definition.query(name)
    values = {key: each[0] for key, each in accept_arguments(definition, name, args).items()}
    state = definition.state_codec.decode(current_document(definition, revision), "query")
    try:
        result = query.function(state, **values)
    except _STATE_ERRORS as refusal:
        make_sendable(definition, refusal, f"query {name}")
        raise
    except (Exception, SystemExit) as error:
        what = f"query {name} of {definition.name}"
        raise ReducerFailure(f"{what} failed: {origin_of(error)}") from None
    what = f"the result of query {name}"
    try:
        data = query.dump(result)
    except CodecError as mismatch:
        message = f"{what} does not fit its declared type: {mismatch}"
        raise InvalidState(message, path=mismatch.path) from None
    except RecursionError:
        raise definition.budgets.too_deep(what) from None
    definition.budgets.check_value(data, what, query.deepest_result)
    return data
