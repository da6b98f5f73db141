"""A task board that any number of processes can share.

python examples/board.py "Write docs"     # adds a task, with or without a worker
statekernel serve examples/board.py       # serves it over HTTP
"""

import sys

import msgspec

import statekernel as sk


class Task(msgspec.Struct):
    title: str
    done: bool = False


class Board(msgspec.Struct):
    tasks: dict[str, Task] = {}
    total: int = 0


class TaskAdded(msgspec.Struct):
    id: str
    title: str


class TaskDone(msgspec.Struct):
    id: str


def reduce(state: Board, event: TaskAdded | TaskDone, ctx: sk.Context) -> None:
    match event:
        case TaskAdded():
            state.tasks[event.id] = Task(event.title)
            state.total += 1
        case TaskDone() if event.id not in state.tasks:
            raise sk.Rejected("no such task")
        case TaskDone():
            state.tasks[event.id].done = True


board = sk.define_state(
    "acme.board",
    schema=Board,
    initial=Board(),
    events={"task_added": TaskAdded, "task_done": TaskDone},
    reduce=reduce,
)

if __name__ == "__main__":
    with sk.open(board) as store:
        for title in sys.argv[1:]:
            store.dispatch(TaskAdded(title, title), key=f"add:{title}")
        snapshot = store.read()
        print(f"{store.instance} is at revision {snapshot.revision}")
        for task in snapshot.state.tasks.values():
            print(f"[{'x' if task.done else ' '}] {task.title}")
