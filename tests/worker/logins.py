"""What a browser takes from the page that a link leads to."""

import html
import re


def given(answer, name):
    return html.unescape(re.search(f'data-{name}="([^"]*)"', answer.raise_for_status().text)[1])


def key_header(answer):
    return {"statekernel-browser": given(answer, "key")}
