import statekernel as sk
from statekernel.testing.conformance import samples
from statekernel_client.transport import Transport


def test_an_unchanged_state_is_not_sent_again(start_worker, monkeypatch):
    statuses, send = [], Transport.send

    def recording(transport, attempt):
        answer = send(transport, attempt)
        statuses.append(answer.status)
        return answer

    monkeypatch.setattr(Transport, "send", recording)
    worker = start_worker(f"{samples.__name__}:SHELF")
    with sk.open(samples.SHELF, url=worker.url) as remote, sk.open(samples.SHELF) as direct:
        direct.dispatch(samples.Put("a"))
        remote.read().state.items.clear()
        assert list(remote.read().state.items) == ["a"]
        direct.delete()
        direct.dispatch(samples.Put("b"))
        assert list(remote.read().state.items) == ["b"]
    assert statuses == [200, 304, 200]
