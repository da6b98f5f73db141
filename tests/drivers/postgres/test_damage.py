from drivers.notes import Add, items, opened
from statekernel_service.admin.repair import repair_driver


def test_repair_keeps_no_part_of_a_batch(url, schema, admin, connect, tmp_path):
    with opened(url=url) as store:
        store.dispatch(Add("a"))
        store.dispatch_all(map(Add, "bcd"))
        admin.execute(f"DELETE FROM {schema}.sk_commits WHERE revision = 4")
        repair_driver(connect(url), str(tmp_path), [], lambda plan: True)
        assert items(store) == ["a"]
