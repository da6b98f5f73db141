"""The state behind each adapter. An instance is one conversation."""

from datetime import timedelta

import statekernel as sk

# An event or an answer may be a whole conversation, and holding that many bytes takes a while.
BUDGETS = sk.Budgets(event_bytes=2 * sk.Budgets().state_bytes, seconds=30)
# The state itself holds the conversation's past. The history is only for those who watch it.
RETENTION = sk.Retention(age=timedelta(days=1), keys=1000)
