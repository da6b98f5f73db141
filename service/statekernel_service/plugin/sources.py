"""What a plugin installs statekernel from: always a wheel or a URL, never a name to look up."""

import re
import zipfile
from io import BytesIO
from pathlib import Path
from urllib.parse import urlsplit

from statekernel import InvalidInput
from statekernel_service.plugin.repack import pack_installation

_WHEEL_NAME = re.compile(r"statekernel-([\w.!+]+)(-[\w.]+){3,4}\.whl", re.ASCII)
_URL = re.compile(r"git\+(https?|ssh|file)://[!-~]+|https://[!-~]+\.whl(#[!-~]+)?")


def install_files(source: str | None) -> dict[str, bytes]:
    """The plugin's `requirements.txt`, and the wheel that it names, if any."""
    if source is not None and _URL.fullmatch(source):
        _refuse_credentials(source)
        # The pip that comes with Python 3.11 refuses a git URL with no host.
        url = source.replace("git+file:///", "git+file://localhost/")
        return {"requirements.txt": f"statekernel[mcp] @ {url}\n".encode()}
    name, wheel = pack_installation() if source is None else _read_wheel(Path(source))
    return {"requirements.txt": f"./wheels/{name}[mcp]\n".encode(), f"wheels/{name}": wheel}


def _refuse_credentials(url: str) -> None:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InvalidInput("--from is not a well-formed URL") from None
    if parts.password or (parts.username and parts.scheme != "git+ssh"):
        raise InvalidInput("--from would publish its credentials with the plugin; leave them out")


def _read_wheel(path: Path) -> tuple[str, bytes]:
    named = _WHEEL_NAME.fullmatch(path.name)
    if not named:
        raise InvalidInput(
            "--from takes a wheel, such as statekernel-1.0-py3-none-any.whl, or a git URL "
            "with no spaces, such as git+https://HOST/statekernel.git@TAG"
        )
    if not path.is_file():
        raise InvalidInput(f"--from names no file: {path.name}")
    content = path.read_bytes()
    try:
        zipfile.ZipFile(BytesIO(content)).getinfo(f"statekernel-{named[1]}.dist-info/METADATA")
    except (zipfile.BadZipFile, KeyError):
        raise InvalidInput(f"{path.name} is not a wheel of statekernel") from None
    return path.name, content
