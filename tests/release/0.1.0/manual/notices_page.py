import statekernel as sk
from statekernel.hooks import Hook, HookReply, hook_handler
from statekernel.kits import notices
from statekernel.kits.notices import Notices, Recipient

mailbox = notices.define("acme.notices")

@hook_handler("acme")
def acme(hook: Hook) -> HookReply | None:
    return Notices(hook.open(mailbox)).deliver(hook)

with sk.open(mailbox, instance=sk.workspace_id("/project")) as store:
    mail = Notices(store)
    sent = mail.send(Recipient(session="s"), "The build is red.", priority=1, dedupe_key="build")

    call = {"hook_event_name": "PostToolUse", "session_id": "s", "cwd": "/project"}
    assert acme.run(call).context.endswith('- Notice 1 from owner: "The build is red."')
    assert acme.run(call) is None
    assert mail.acknowledge(sent.id).status == "acknowledged"
