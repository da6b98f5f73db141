"""One handler for the hook calls of every coding agent that statekernel knows."""

from statekernel.hooks.formats.replies import HookReply, text_length
from statekernel.hooks.handler import HookHandler, hook_handler
from statekernel.hooks.hook import Hook

__all__ = ["Hook", "HookHandler", "HookReply", "hook_handler", "text_length"]
