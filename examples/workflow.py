"""A workflow that survives a crash: each node is a function, run once its needs have ended.

python examples/workflow.py           # kill it at any moment, and run it again to resume
python examples/workflow.py second    # another run, by its name
"""

import sys
import time
from typing import Any, Literal

import msgspec

import statekernel as sk


class Node(msgspec.Struct):
    needs: list[str] = []
    if_need_fails: Literal["skip", "run"] = "skip"
    status: Literal["waiting", "running", "done", "failed", "skipped"] = "waiting"
    result: Any = None


class Flow(msgspec.Struct):
    nodes: dict[str, Node] = {}
    limit: int = 1


class Started(msgspec.Struct):
    nodes: dict[str, Node]
    """Each comes after those that it needs."""
    limit: int


def reduce(flow: Flow, event: Started | sk.EffectOutcome, ctx: sk.Context) -> None:
    match event:
        case Started(nodes, limit):
            names = list(nodes)
            if any(set(nodes[name].needs) - set(names[:at]) for at, name in enumerate(names)):
                raise sk.Rejected("a node must come after those that it needs")
            if flow.nodes or limit < 1:
                raise sk.Rejected("a flow starts once, with a limit of 1 or more")
            flow.nodes, flow.limit = nodes, limit
        case sk.EffectOutcome():
            node = flow.nodes[event.payload["node"]]
            node.status = "done" if event.ok else "failed"
            node.result = event.result if event.ok else event.error
    advance(flow, ctx)


def advance(flow: Flow, ctx: sk.Context) -> None:
    for name, node in flow.nodes.items():
        needs = {need: flow.nodes[need] for need in node.needs}
        if node.status != "waiting" or not all(map(has_ended, needs.values())):
            continue
        inputs = {need: each.result for need, each in needs.items() if each.status == "done"}
        if len(inputs) < len(needs) and node.if_need_fails == "skip":
            node.status = "skipped"
        elif sum(each.status == "running" for each in flow.nodes.values()) < flow.limit:
            node.status = "running"
            # A node that raises has failed for good, so only crashes use up these attempts.
            ctx.effect("run_node", {"node": name, "inputs": inputs}, attempts=100)


def has_ended(node: Node) -> bool:
    return node.status not in ("waiting", "running")


workflow = sk.define_state(
    "acme.workflow", schema=Flow, initial=Flow(), events={"started": Started}, reduce=reduce
)


def fetch() -> list[str]:
    time.sleep(0.02)
    return ["to", "be", "or", "not", "to", "be"]


def translate(fetch: list[str]) -> list[str]:
    raise ConnectionError


FUNCTIONS: dict[str, Any] = {
    "fetch": fetch,
    "count": lambda fetch: len(fetch),
    "vocabulary": lambda fetch: sorted(set(fetch)),
    "longest": lambda fetch: max(fetch, key=len),
    "translate": translate,
    "publish": lambda translate: " ".join(translate),
    "report": lambda count, vocabulary, longest, publish="unpublished": (
        f"{count} words, {len(vocabulary)} distinct, the longest {longest!r}; {publish}"
    ),
}
NODES = {
    "fetch": Node(),
    "count": Node(["fetch"]),
    "vocabulary": Node(["fetch"]),
    "longest": Node(["fetch"]),
    "translate": Node(["fetch"]),
    "publish": Node(["translate"]),
    "report": Node(["count", "vocabulary", "longest", "publish"], if_need_fails="run"),
}


@sk.effect_handler(workflow, "run_node")
def run_node(claim: sk.Claim) -> Any:
    try:
        return FUNCTIONS[claim.payload["node"]](**claim.payload["inputs"])
    except Exception as error:
        raise sk.Rejected(type(error).__name__) from error


def is_finished(flow: Flow) -> bool:
    return all(map(has_ended, flow.nodes.values()))


def main(run: str = "first", lease_seconds: float = 2) -> None:
    with sk.open(workflow, instance=run) as store:
        store.dispatch(Started(NODES, limit=2), key="start")
        sk.run_effects(store, [run_node], lease_seconds=lease_seconds, until=is_finished)
        for name, node in store.read().state.nodes.items():
            print(f"{name:<12}{node.status:<9}{node.result}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
