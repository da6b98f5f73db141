"""LangGraph's serializer, with a quicker way for LangChain's four usual kinds of message.

The serializer validates each message at each read, which is most of what reading a thread costs.
Here a message is validated once, as it is saved, and its fields are stored.
"""

import marshal
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from statekernel.integrations.states.thread import Serialized

_USUAL = AIMessage, HumanMessage, SystemMessage, ToolMessage
_KIND_OF = {cls: f"*{cls.__name__}" for cls in _USUAL}
_CLASS_OF = {kind: (cls, frozenset(cls.model_fields)) for cls, kind in _KIND_OF.items()}


def fingerprint(value: Any) -> tuple[type, bytes] | None:
    """What tells messages apart. None unless it is one, with only built-in types in its fields."""
    if BaseMessage not in type(value).__mro__:  # pydantic's `isinstance` is slow.
        return None
    try:
        return type(value), marshal.dumps((value.__dict__, value.__pydantic_extra__), 2)
    except ValueError:
        return None


def dump(serde: SerializerProtocol, message: Any) -> Serialized:
    """For a message with a fingerprint. Any other serializer may want to see the message itself."""
    cls = type(message)
    if type(serde) is JsonPlusSerializer and cls in _KIND_OF and not message.__pydantic_extra__:
        with suppress(Exception):  # A node may have edited it into something that is not valid.
            form, data = serde.dumps_typed(vars(cls(**vars(message))))
            if form == "msgpack":
                return _KIND_OF[cls], data
    return serde.dumps_typed(message)


def load(serde: SerializerProtocol, serialized: Serialized) -> Any:
    """Any value, whether `dump` or the serializer made it."""
    kind, data = serialized
    if kind not in _CLASS_OF:
        return serde.loads_typed(serialized)
    (cls, names), fields = _CLASS_OF[kind], serde.loads_typed(("msgpack", data))
    if fields.keys() != names:  # Another release of LangChain saved it.
        with suppress(Exception):  # As with the serializer, one that is not valid is still read.
            return cls(**fields)
        return cls.model_construct(**fields)
    message = cls.__new__(cls)
    message.__setstate__(
        {
            "__dict__": fields,
            "__pydantic_fields_set__": {*names},
            "__pydantic_extra__": {},
            "__pydantic_private__": None,
        }
    )
    return message
