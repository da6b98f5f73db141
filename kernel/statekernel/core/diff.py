"""The patch between two values, found on their bytes so that 1, 1.0, true and key order all count.

Applying the result with `apply_patch` gives exactly the new bytes.
"""

from contextlib import suppress
from itertools import compress, count
from operator import ne

from msgspec import Raw

from statekernel.core import raw
from statekernel.core.document import Document
from statekernel.core.entries import collapse
from statekernel.core.patch import Op

_OP_BYTES = len('{"op":"replace","path":"","value":},')
_SHIFTS_TRIED = 8
_SMALL = 256  # Several changes to an object this small are not worth spelling out.


def diff_documents(old: Document, new: Document) -> list[Op]:
    ops: list[Op] = []
    before, after = ({k: collapse(v) for k, v in side.fields.items()} for side in (old, new))
    diff_members(before, after, "", ops)
    return ops


def diff(old: Raw, new: Raw, pointer: str, ops: list[Op]) -> None:
    """Add the operations for two values that differ, or one `replace` where that is shorter."""
    first = memoryview(new)[0]
    if first not in b"{[" or first != memoryview(old)[0]:
        ops.append(Op("replace", pointer, new))
        return
    mark = len(ops)
    if first == raw.ARRAY:
        diff_items(raw.split_array(old), raw.split_array(new), pointer, ops)
    else:
        before, after = raw.split_object(old), raw.split_object(new)
        if len(new) <= _SMALL and sum(map(ne, before.values(), after.values())) > 1:
            ops.append(Op("replace", pointer, new))
            return
        diff_members(before, after, pointer, ops)
    if len(ops) > mark + 1:
        spelt_out = sum([_OP_BYTES + len(op.path) + len(op.value) for op in ops[mark:]])
        if spelt_out > _OP_BYTES + len(pointer) + len(new):
            ops[mark:] = [Op("replace", pointer, new)]


def diff_members(old: dict[str, Raw], new: dict[str, Raw], pointer: str, ops: list[Op]) -> None:
    keys = list(new)
    if keys[: len(old)] == list(old):
        kept = len(old)
        changed = compress(keys, map(ne, old.values(), new.values()))
    else:
        # `add` only appends, so the keys that stay are the longest start of `new` in `old`'s order.
        kept = 0
        for key in old:
            if kept < len(keys) and key == keys[kept]:
                kept += 1
            else:
                ops.append(Op("remove", raw.child_pointer(pointer, key)))
        changed = compress(keys, (old[key] != new[key] for key in keys[:kept]))
    for key in changed:
        diff(old[key], new[key], raw.child_pointer(pointer, key), ops)
    for key in keys[kept:]:
        ops.append(Op("add", raw.child_pointer(pointer, key), new[key]))


def diff_items(
    old: list[Raw], new: list[Raw], pointer: str, ops: list[Op], offset: int = 0
) -> None:
    """`old` and `new` are the ends of their arrays, from index `offset` on."""
    same = _common_start(old, new)
    if same == 0 and (dropped := _dropped_from_front(old, new)):
        ops += [Op("remove", f"{pointer}/{offset}")] * dropped
        old, same = old[dropped:], len(old) - dropped
    old, new, offset = old[same:], new[same:], offset + same
    if same_end := _common_start(old[::-1], new[::-1]):
        old, new = old[:-same_end], new[:-same_end]
    paired = min(len(old), len(new))
    for index in compress(count(), map(ne, old, new)):
        diff(old[index], new[index], f"{pointer}/{offset + index}", ops)
    for index in reversed(range(paired, len(old))):
        ops.append(Op("remove", f"{pointer}/{offset + index}"))
    for index in range(paired, len(new)):
        ops.append(Op("add", f"{pointer}/{offset + index if same_end else '-'}", new[index]))


def _common_start(old: list[Raw], new: list[Raw]) -> int:
    return next(compress(count(), map(ne, old, new)), min(len(old), len(new)))


def _dropped_from_front(old: list[Raw], new: list[Raw]) -> int:
    """How far a sliding window moved, or 0 if `new` does not start with an end of `old`."""
    shift = 0
    with suppress(LookupError, ValueError):
        for _ in range(_SHIFTS_TRIED):
            shift = old.index(new[0], shift + 1)
            if old[shift:] == new[: len(old) - shift]:
                # Repeated items can look like a long slide when only the first one was replaced.
                return shift if old[1:] != new[1:] else 0
    return 0
