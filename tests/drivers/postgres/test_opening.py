import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import statekernel as sk
from servers.process import free_port
from statekernel.core.names import Address
from statekernel.drivers.postgres import PostgresDriver
from statekernel.testing.conformance.samples import SHELF, Put


def put(url, id="a"):
    with sk.open(SHELF, instance="one", url=url) as store:
        return store.dispatch(Put(id)).revision


def test_racing_first_opens_make_the_tables_once(url):
    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(put, [url] * 6)) == [1, 2, 3, 4, 5, 6]


def test_schemas_share_neither_data_nor_turns(url, connect):
    with connect(url).turn((), 30):
        assert put(url + "-Other") == 1
    assert put(url) == 1


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ("UPDATE {}.sk_format SET format = 2", sk.VersionMismatch),
        ("DROP TABLE {}.sk_format", sk.Corrupt),
        ("DROP TABLE {}.sk_heads", sk.Corrupt),
        ("DELETE FROM {}.sk_heads", sk.Corrupt),
    ],
)
def test_a_changed_store_is_refused_and_never_taken_for_new(url, schema, admin, change, error):
    put(url)
    admin.execute(change.format(schema))
    with pytest.raises(error):
        put(url)


def test_a_commit_syncs_even_where_the_session_would_not(url, schema, admin, fixed_clock):
    put(url)
    admin.execute(
        f"ALTER TABLE {schema}.sk_commits "
        "ADD synced text DEFAULT current_setting('synchronous_commit')"
    )
    admin.execute(f"UPDATE {schema}.sk_commits SET synced = NULL")
    with sk.open(SHELF, instance="one", url=url + "&options=-csynchronous_commit%3Doff") as store:
        for _ in range(3):  # The last takes no turn.
            store.dispatch(Put("a"))
    found = admin.execute(f"SELECT synced FROM {schema}.sk_commits WHERE revision > 1")
    assert found.fetchall() == [("on",)] * 3


def test_a_wrong_password_and_a_missing_server_name_their_cures(postgres, url):
    wrong = url.replace(postgres.password, "hunter2")
    with pytest.raises(sk.Unavailable, match="Check the user and the password") as refused:
        put(wrong)
    with pytest.raises(sk.Unavailable, match="server is running") as absent:
        put(wrong.replace(f":{postgres.port}/", f":{free_port()}/"))
    assert "hunter2" not in f"{refused.value} {absent.value}"


def test_the_location_holds_no_password(postgres, url, schema, connect):
    in_query = url.replace(f":{postgres.password}", "") + f"&password={postgres.password}"
    shown = f"postgresql://kernel@127.0.0.1:{postgres.port}/postgres?schema={schema}"
    assert {connect(url).location, connect(in_query).location} == {shown}


@pytest.mark.parametrize(
    "form",
    [
        "u:a@hunter2@{}/db",
        "u:1/hunter2@{}/db",
        "u:hunter2?x@{}/db",
        "u:hunter2%zz@{}/db",
        "{}/db?password=a&hunter2",
        "{}/db?schema=hunter2%22",
        "{}/db?stall_timeout=hunter2",
        "{}/db?stall_timeout=0",
        "{}/db?prepare=hunter2",
    ],
)
def test_a_malformed_url_is_refused_without_being_shown(postgres, form):
    with pytest.raises(sk.InvalidInput) as caught:
        PostgresDriver("postgresql://" + form.format(f"127.0.0.1:{postgres.port}"))
    assert "hunter2" not in str(caught.value)


def test_a_missing_extra_names_its_cure():
    code = "import sys; sys.modules['psycopg'] = None; import statekernel.drivers.postgres"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "Unavailable" in ran.stderr and "statekernel[postgres]" in ran.stderr


def test_a_long_history_is_read_in_pages(url, connect, monkeypatch):
    monkeypatch.setattr("statekernel.drivers.postgres.reader._PAGE_BYTES", 300)
    with sk.open(SHELF, instance="one", url=url) as store:
        store.dispatch_all([Put(str(number)) for number in range(30)])
    with connect(url).reader() as reader:
        for reverse in (False, True):
            found = reader.commits(Address(SHELF.name, "one"), 0, 99, reverse=reverse)
            assert [each.revision for each in found] == sorted(range(31), reverse=reverse)
