"""The patch between two values, found on their bytes so that 1, 1.0, true and key order all count.

Applying the result with `apply_patch` gives exactly the new bytes.
"""

from itertools import compress, count
from operator import ne
from typing import TYPE_CHECKING, Literal

from msgspec import Raw, Struct

from statekernel.core.document import raw
from statekernel.core.document.align import Gap, find_gaps

if TYPE_CHECKING:
    from statekernel.core.document.document import Document

_OP_BYTES = len('{"op":"replace","path":"","value":},')
_SMALL = 256  # Several changes to an object this small are not worth spelling out.


class Op(Struct, omit_defaults=True, gc=False):
    op: Literal["add", "remove", "replace"]
    path: str
    value: Raw = Raw()


def diff_documents(old: "Document", new: "Document") -> list[Op]:
    ops: list[Op] = []
    diff_members(old.members(), new.members(), "", ops)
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
    if len(ops) > mark + 1 and outweigh(ops[mark:], pointer, len(new)):
        ops[mark:] = [Op("replace", pointer, new)]


def outweigh(ops: list[Op], pointer: str, size: int) -> bool:
    """Whether the operations are longer than one that replaces the value with `size` bytes."""
    spelt_out = sum([_OP_BYTES + len(op.path) + len(op.value) for op in ops])
    return spelt_out > _OP_BYTES + len(pointer) + size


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
    old: list[Raw], new: list[Raw], pointer: str, ops: list[Op], offset: int = 0, last: bool = True
) -> None:
    """`old` and `new` start at index `offset` of their arrays. With `last`, they also end them."""
    gaps = find_gaps(old, new)
    if len(gaps) > 1 and sum(max(b - a, d - c) for a, b, c, d in gaps) > 2:
        # Among repeated items, those that were replaced where they are can look like shifts.
        whole = gaps[0][0], gaps[-1][1], gaps[0][2], gaps[-1][3]
        if _cost(old, new, whole) < sum(_cost(old, new, gap) for gap in gaps):
            gaps = [whole]
    for gap in gaps:
        for a, b, c, d in pair_up(old, new, gap):
            at, paired = offset + c, min(b - a, d - c)
            for n in compress(count(), map(ne, old[a:b], new[c:d])):
                diff(old[a + n], new[c + n], f"{pointer}/{at + n}", ops)
            # From whichever side leaves a reader the fewest items to shift.
            for n in reversed(range(paired, b - a)):
                ops.append(Op("remove", f"{pointer}/{at + n if at + paired else 0}"))
            for n in range(paired, d - c):
                place = "-" if last and b == len(old) else at + n
                ops.append(Op("add", f"{pointer}/{place}", new[c + n]))


def _cost(old: list[Raw], new: list[Raw], gap: Gap) -> int:
    """About the bytes of patch for a gap whose items are paired from its start."""
    a, b, c, d = gap
    before, after = old[a:b], new[c:d]
    written = [*compress(after, map(ne, before, after)), *after[len(before) :]]
    return sum(map(len, written)) + _OP_BYTES * (len(written) + len(before[len(after) :]))


def pair_up(old: list[Raw], new: list[Raw], gap: Gap) -> list[Gap]:
    """Split the gap if its last items are more alike than its first, as one edited in place is."""
    a, b, c, d = gap
    if b - a != d - c and (paired := min(b - a, d - c)):
        ends = _unlike(old[b - paired : b], new[d - paired : d])
        if ends < _unlike(old[a:b], new[c:d]):
            return [(a, b - paired, c, d - paired), (b - paired, b, d - paired, d)]
    return [gap]


def _unlike(old: list[Raw], new: list[Raw]) -> int:
    return sum([1 + abs(len(a) - len(b)) for a, b in zip(old, new, strict=False) if a != b])
