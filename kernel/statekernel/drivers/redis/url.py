"""What a `redis://` URL says. No error repeats any of it, since any part may be a password."""

import re
from typing import Annotated, Any
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

from statekernel.errors import InvalidInput

_FORM = (
    "write a Redis URL as redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE][?OPTION=VALUE], with the "
    "password percent-encoded. The options are prefix (1 to 64 of A-Z a-z 0-9 . _ : -), durable "
    "(true or false), timeout (seconds, up to 600), username, password and, with rediss://, "
    "ssl_ca_certs, ssl_certfile and ssl_keyfile"
)
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_PREFIX = "statekernel"


class _Options(msgspec.Struct, forbid_unknown_fields=True):
    prefix: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9._:-]{1,64}\Z")] = _PREFIX
    durable: bool = False
    timeout: Annotated[float, msgspec.Meta(gt=0, le=600)] = 5.0
    username: str = ""
    password: str = ""


class Url:
    def __init__(self, text: str) -> None:
        try:
            parts = urlsplit(text)
            query = dict(parse_qsl(parts.query, keep_blank_values=True, strict_parsing=True))
            self.tls = parts.scheme == "rediss"
            files = {name: query.pop(name) for name in _TLS_FILES if self.tls and name in query}
            options = msgspec.convert(query, _Options, strict=False)
            port = 6379 if parts.port is None else parts.port
            path = re.fullmatch("/?([0-9]{0,9})", parts.path)
            if not parts.hostname or not path or parts.fragment:
                raise ValueError
            parts.hostname.encode("idna")
        except ValueError:
            raise InvalidInput(_FORM) from None
        database = int(path[1] or 0)
        self.prefix = f"{options.prefix}:"
        self.says_durable = options.durable
        self.timeout = options.timeout
        self.connection: dict[str, Any] = {
            "host": parts.hostname,
            "port": port,
            "db": database,
            "username": options.username or unquote(parts.username or "") or None,
            "password": options.password or unquote(parts.password or "") or None,
            **files,
        }
        shown = "" if options.prefix == _PREFIX else f"?prefix={options.prefix}"
        self.location = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{database}{shown}"
