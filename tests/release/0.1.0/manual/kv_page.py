import statekernel as sk
from statekernel.kits import kv

with sk.open(kv.define("acme.kv")) as store:
    accounts = kv.Kv(store)
    assert accounts.set("ann", 10) == 1

    with accounts.transaction() as tx:
        tx.set("ann", tx.get("ann") - 3)
        tx.set("bob", tx.get("bob", 0) + 3)
    assert accounts.items() == {"ann": 7, "bob": 3}

    try:
        with accounts.transaction() as tx:
            tx.set("bob", tx.get("ann"))
            accounts.delete("ann")  # Another writer gets there first.
    except sk.RevisionConflict as conflict:
        assert conflict.key == "ann"
    assert accounts.get("bob") == 3
