"""A page of the Workbench beside a worker's API, for tests and for the screenshot."""

import ssl
from pathlib import Path

import httpx
from playwright.sync_api import expect

APP = Path(__file__).with_name("deploys.py")
SHOP = Path(__file__).with_name("shop.py")
# Loading certificates would cost more than the request.
PLAIN = {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
NOT_CUT = "(node) => node.scrollWidth <= node.clientWidth"

expect.set_options(timeout=20_000)


class Workbench:
    def __init__(self, page, worker, instance, state="acme.deploys"):
        self.page, self.worker, self.name = page, worker, f"{state}/{instance}"
        self.commits = page.get_by_role("listbox", name="Commits").get_by_role("option")
        self.state = page.get_by_role("tree", name="State")

    def call(self, method, route="", body=None):
        headers = self.worker.headers
        url = f"{self.worker.url}/v1/states/{self.name}{route}"
        answer = httpx.request(method, url, json=body, headers=headers, **PLAIN)
        return answer.raise_for_status().json()

    def send(self, event, **payload):
        return self.call("POST", "/dispatch", {"event": event, "payload": payload})

    def note(self, notes):
        events = [{"event": "noted", "payload": {"name": n, "value": v}} for n, v in notes]
        self.call("POST", "/batch", {"events": events})

    def request(self, service, version="1.0", regions=("eu-west",)):
        rolling = {"type": "rolling"}
        self.send("requested", service=service, version=version, strategy=rolling, regions=regions)

    def show(self, view="timeline"):
        self.page.goto(f"{self.worker.url}/#/{self.name}/{view}")
        self.page.get_by_role("heading", level=1).filter(has_text=self.name).wait_for()

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).last.click()

    def sees(self, text):
        expect(self.page.locator("body")).to_contain_text(text)

    def payloads(self):
        """What each commit stored. A number with a fraction is given as its text, in a tuple."""
        url = f"{self.worker.url}/v1/states/{self.name}/changes"
        answer = httpx.get(url, headers=self.worker.headers, **PLAIN).raise_for_status()
        changes = answer.json(parse_float=lambda text: (text,))["changes"]
        return [change["payload"] for change in changes]
