"""What states, instances and writers may be called. A valid name is safe in a URL and a path."""

import re

import msgspec

from statekernel.errors import InvalidInput

NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9._:-]{0,127}"
OWNER = "owner"
LONGEST_BY = 128
is_name = re.compile(NAME_PATTERN).fullmatch


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not is_name(name):
        raise InvalidInput(
            f"{what} name {repr(name)[:140]} is not valid: use 1 to 128 of A-Z a-z 0-9 . _ : - "
            "and start with a letter or a digit"
        )
    return name


def check_by(by: object) -> str:
    if not isinstance(by, str) or not 0 < len(by) <= LONGEST_BY or not by.isprintable():
        raise InvalidInput(f"by is 1 to {LONGEST_BY} printable characters")
    return by


def agent_label(host: str, session: str | None, subagent: str | None = None) -> str:
    """The `by` of an agent's writes. It is valid whatever the host has sent."""
    label = host + (f":{session}" if session else "") + (f"/{subagent}" if subagent else "")
    return "".join(each if each.isprintable() else "?" for each in label[:LONGEST_BY])


class Address(msgspec.Struct, frozen=True, order=True, cache_hash=True, gc=False):
    """One instance of one state."""

    state: str
    instance: str

    def __str__(self) -> str:
        return f"{self.state}/{self.instance}"


def address_of(state: object, instance: object) -> Address:
    return Address(check_name(state, "state"), check_name(instance, "instance"))
