import msgspec
import statekernel as sk

class Task(msgspec.Struct):
    title: str
    done: bool = False

class Board(msgspec.Struct):
    tasks: dict[str, Task] = {}

class TaskAdded(msgspec.Struct):
    id: str
    title: str

def reduce(state: Board, event: TaskAdded, ctx: sk.Context) -> None:
    if event.id in state.tasks:
        raise sk.Rejected("that id is taken")
    state.tasks[event.id] = Task(event.title)

board = sk.define_state(
    "demo.board", schema=Board, initial=Board(), events={"task_added": TaskAdded}, reduce=reduce
)

with sk.open(board) as store:  # in as many processes as you like
    receipt = store.dispatch(TaskAdded("a", "Write docs"), key="add:a")
    assert store.dispatch(TaskAdded("a", "Write docs"), key="add:a").replayed
    assert store.read().state.tasks["a"].title == "Write docs"
    assert store.read(revision=receipt.revision - 1).state.tasks == {}
