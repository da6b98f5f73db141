"""A short run of the fuzzer."""

import pytest

import statekernel as sk
from statekernel_client.transport import Transport
from stress.fuzz import PARSERS, fuzz


@pytest.mark.parametrize("name", PARSERS)
def test_mutated_input_gives_a_value_or_a_typed_error(name):
    counts, faults = fuzz(name, rounds=20 if name == "ledger" else 200)  # An import is slow.
    assert faults == {}
    assert counts["invalid-input"] > 0


@pytest.mark.parametrize(
    "url", ["http://a..b", f"http://{'a' * 64}", "http://xn--", "http://a/\udcff", "unix:///a\0"]
)
def test_a_worker_url_that_no_socket_could_take_is_invalid(url):
    with pytest.raises(sk.InvalidInput):
        Transport(url)
