"""The embedded contenders. Each module has a class `Contender(path, shape, size)` with:

- `prepare(event)`: the event in the form that its users would hold it;
- `write(prepared, key)`, and `write_all(list, key)` if it has batches: synced when they return;
- `count(revision=None)`: the counter in the decoded state, after that many events or at the head;
- `stride`: a number of writes that holds all of its periodic work, such as a snapshot;
- `close()`.

`host` runs one in a process, and `process` is the other end. Only `kernel` and `bare` run in the
project's environment.
"""
