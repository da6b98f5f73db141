"""Packs the running statekernel as a wheel, offline, however it was installed.

What it was installed from may be gone, private or edited since; its own files are always here.
The same files give the same bytes.
"""

import csv
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256
from importlib.metadata import distribution
from importlib.resources import files
from io import BytesIO, StringIO
from pathlib import Path

_PACKAGES = ("statekernel", "statekernel_client", "statekernel_service")
_WHEEL = b"Wheel-Version: 1.0\nGenerator: statekernel\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def pack_installation() -> tuple[str, bytes]:
    """The wheel's file name and its content."""
    installed = distribution("statekernel")
    stem = f"statekernel-{installed.version}"
    members = _package_files()
    for name in "METADATA", "entry_points.txt", "licenses/LICENSE":
        if text := installed.read_text(name):
            members[f"{stem}.dist-info/{name}"] = text.encode()
    members[f"{stem}.dist-info/WHEEL"] = _WHEEL
    record = f"{stem}.dist-info/RECORD"
    members[record] = _record(members, record)
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, content in members.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def _package_files() -> dict[str, bytes]:
    return {
        str(path.relative_to(folder.parent)): path.read_bytes()
        for folder in (Path(str(files(package))) for package in _PACKAGES)
        for path in sorted(folder.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


def _record(members: dict[str, bytes], own_name: str) -> bytes:
    text = StringIO()
    rows = csv.writer(text)
    for name, content in members.items():
        digest = urlsafe_b64encode(sha256(content).digest()).rstrip(b"=").decode()
        rows.writerow((name, f"sha256={digest}", len(content)))
    rows.writerow((own_name, "", ""))
    return text.getvalue().encode()
