"""The form's numbers in Debian's Firefox, which Playwright cannot drive. Marionette is built in."""

import json
import socket
import subprocess

import httpx
import pytest

from install.running import tool, until
from workbench.workbench import PLAIN

# Any free port, and no name resolves, so the browser reaches nothing but the worker's address.
PREFERENCES = {"marionette.port": 0, "network.proxy.type": 0, "network.dns.disabled": True}


class Firefox:
    """A message is its length, a colon and JSON."""

    def __init__(self, stream):
        self.stream = stream
        self.receive()  # The greeting.
        self.call("NewSession", timeouts={"implicit": 20_000})

    def receive(self):
        length = b""
        while (byte := self.stream.read(1)).isdigit():
            length += byte
        return json.loads(self.stream.read(int(length)))

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert error is None, error
        return result.get("value")

    def on(self, selector, command, **parameters):
        [element] = self.call("FindElement", using="css selector", value=selector).values()
        return self.call(command, id=element, **parameters)

    def type(self, text):
        """Into whatever has the focus."""
        presses = [{"type": way, "value": key} for key in text for way in ("keyDown", "keyUp")]
        self.call("PerformActions", actions=[{"type": "key", "id": "keys", "actions": presses}])


@pytest.fixture
def firefox(tmp_path):
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items())
    (tmp_path / "user.js").write_text("\n".join(lines))
    command = [tool("firefox-esr"), "--headless", "--marionette", "--profile", tmp_path]
    with subprocess.Popen(command, env={"HOME": str(tmp_path)}) as process:
        try:
            announced = tmp_path / "MarionetteActivePort"
            port = int(until(lambda: announced.exists() and announced.read_text()))
            with (
                socket.create_connection(("127.0.0.1", port), 60) as peer,
                peer.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.terminate()


def test_numbers_keep_their_text_in_firefox(firefox, worker, shop):
    asked = {"path": f"/#/{shop.name}/dispatch"}
    link = httpx.post(f"{worker.url}/v1/session/link", json=asked, headers=worker.headers, **PLAIN)
    firefox.call("Navigate", url=worker.url + link.raise_for_status().json()["path"])
    firefox.on("[aria-label=price]", "ElementClear")
    firefox.on("[aria-label=price]", "ElementSendKeys", text="1234567890123456.78")
    typed = {"serial": str(2**63 - 2), "discount": "10.10", "weight": "2.0", "extra": '["é€", 1.0]'}
    for name, text in typed.items():
        firefox.on(f"[aria-label='Include {name}']", "ElementClick")
        firefox.type(text)
    firefox.on("button[value=dispatch]", "ElementClick")
    firefox.on(".outcome .good a", "ElementClick")
    shown = firefox.on("[aria-label=Payload]:has(.node)", "GetElementText")
    assert {str(2**63 - 2), "2.0"} <= set(shown.split())
    [stored] = shop.payloads()
    assert (stored["price"], stored["discount"]) == ("1234567890123456.78", "10.10")
    assert (stored["serial"], stored["extra"]) == (2**63 - 2, ["é€", ("1.0",)])
