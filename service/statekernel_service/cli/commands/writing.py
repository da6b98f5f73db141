"""`dispatch`, `reset` and `migrate`: the commands that run the application's code."""

from collections import Counter
from typing import Annotated

from typer import Argument, Option

from statekernel import InvalidInput
from statekernel.backends.requests import events_write, position, reset_write
from statekernel.core.document import raw
from statekernel.core.names import check_by
from statekernel.core.writes import Write
from statekernel.paths.workspace import peek_workspace_id
from statekernel_client import wire
from statekernel_service.cli import arguments, options, output
from statekernel_service.cli.commands.reading import print_patch
from statekernel_service.cli.commands.transfer import input_file
from statekernel_service.cli.commands.work import print_work
from statekernel_service.cli.selection import SelectedState, authors_code

_CHANGES_SHOWN = 20

Key = Annotated[str | None, Option(help="Makes a retry return the first receipt.")]
Expected = Annotated[
    str | None, Option(metavar="N", help="A revision or cursor that must still be the head.")
]
Timeout = Annotated[
    float | None, Option(min=0, metavar="SECONDS", help="In place of the time budget.")
]


def dispatch(
    state: options.State,
    event: Annotated[str, Argument(metavar="EVENT", help="The event's name.")],
    payload: Annotated[
        str, Argument(metavar="[PAYLOAD]", help="JSON, or - for standard input.")
    ] = "{}",
    key: Key = None,
    expected_revision: Expected = None,
    timeout: Timeout = None,
    by: options.By = None,
    dry_run: options.DryRun = False,
    module: options.Module = None,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Run the reducer on one event and commit what it leaves."""
    if dry_run and (key, expected_revision) != (None, None):
        raise InvalidInput("--dry-run tries the event on the head: drop --key, --expected-revision")
    with SelectedState(state, instance, url, module).needing_code("dispatch") as selected:
        events = [(arguments.text(event, "EVENT"), arguments.json_value(payload, "the payload"))]
        write = events_write(selected.budgets, events, *_terms(key, expected_revision), timeout, by)
        (_preview if dry_run else _commit)(selected, write, as_json)


def reset(
    state: options.State,
    file: Annotated[
        str | None,
        Option("--state", metavar="FILE", help="JSON as `get` prints it, or - for standard input."),
    ] = None,
    key: Key = None,
    expected_revision: Expected = None,
    timeout: Timeout = None,
    by: options.By = None,
    yes: options.Yes = False,
    module: options.Module = None,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Commit a revision that holds the initial state, or the one in a file."""
    given = None if file is None else _state_in(file)
    target = "its initial state" if given is None else f"the state given ({len(given)} bytes)"
    with SelectedState(state, instance, url, module).needing_code("reset") as selected:
        address = selected.written(peek_workspace_id)
        plan = [f"Reset {address} in {selected.database.location} to {target}."]
        pending = selected.open(address).pending(1) if selected.database.holds(address) else None
        if pending and (pending.effect_count or pending.timer_count):
            counts = f"{pending.effect_count} pending effect(s) and {pending.timer_count} timer(s)"
            plan.append(f"Its {counts} will never run.")
        output.confirm([*plan, "Its history and keys are kept."], yes)
        write = reset_write(selected.budgets, given, *_terms(key, expected_revision), timeout, by)
        _commit(selected, write, as_json)


def migrate(
    state: options.State,
    by: options.By = None,
    dry_run: options.DryRun = False,
    module: options.Module = None,
    instance: options.Instance = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Bring an instance to the version that its code defines."""
    with (
        SelectedState(state, instance, url, module).needing_code("migrate") as selected,
        authors_code(),
    ):
        address = selected.stored()
        done = selected.open(address).migrate(
            dry_run=dry_run, by=None if by is None else check_by(by)
        )
    if as_json:
        output.print_json(done)
    elif done.from_version == done.to_version:
        output.say(f"{address} is at version {done.to_version} already.")
    else:
        output.say(
            f"{'Would migrate' if dry_run else 'Migrated'} {address} from version "
            f"{done.from_version} to {done.to_version}, as revision {done.revision}."
        )
        if dry_run:
            _summarise(done.patch)


def _state_in(file: str) -> bytes:
    with input_file(file) as source:
        given = arguments.json_in(source, "--state")
    if raw.opener(given) != raw.OBJECT:  # To a worker, `null` would mean the initial state.
        raise InvalidInput("--state must hold a JSON object, as `statekernel get` prints")
    return given


def _summarise(patch: list[dict[str, object]]) -> None:
    print_patch(patch[:_CHANGES_SHOWN], whole=False)
    if len(patch) > _CHANGES_SHOWN:
        counts = Counter(change["op"] for change in patch).most_common()
        kinds = ", ".join(f"{count} {op}" for op, count in counts)
        output.say(f"... {len(patch)} changes in all ({kinds}). --json gives the whole patch.")


def _terms(key: str | None, expected: str | None) -> tuple[str | None, str | None]:
    position(expected, "--expected-revision")  # So that a refusal names the option.
    return key and arguments.text(key, "--key"), expected


def _preview(selected: SelectedState, write: Write, as_json: bool) -> None:
    backend = selected.open(address := selected.written(peek_workspace_id))
    with authors_code():
        tried = backend.preview(write)
    reply = "" if tried.reply is None else f" Reply: {raw.encode(tried.reply).decode()}"
    how = "be skipped at" if tried.skipped else "commit after"
    output.report(tried, f"Would {how} {tried.cursor} of {address}.{reply}", as_json)
    if not as_json:
        print_patch(tried.patch)
        print_work(tried.effects, tried.timers)
        for id in tried.cancelled:
            output.say(f"Would cancel the timer {id}.")


def _commit(selected: SelectedState, write: Write, as_json: bool) -> None:
    backend = selected.open(address := selected.written())
    with authors_code():
        [outcome] = backend.write(write)
    how = "Replayed" if outcome.replayed else "Skipped at" if outcome.skipped else "Committed"
    receipt = wire.Receipt.of(outcome)
    reply = "" if bytes(receipt.reply) == b"null" else f" Reply: {outcome.reply.decode()}"
    output.report(receipt, f"{how} revision {outcome.revision} of {address}.{reply}", as_json)
