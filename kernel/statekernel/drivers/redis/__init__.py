"""Storage in Redis or Valkey, with core commands only.

This is format 1. Every key starts with `PREFIX:`, and an instance's keys share one hash tag.

    {STATE/INSTANCE}:head       the head, a version and the number of records
    {STATE/INSTANCE}:records    commits, snapshots, idempotency keys and payload parts
    {STATE/INSTANCE}:index      their names, in order
    {STATE/INSTANCE}:past:*     pruned records, kept for 30 s for reads under way
    {STATE/INSTANCE}:draft:*    a fork or an import, until its commit or for 2 minutes
    format, instances, due      the format, every instance, and their due times
    commits                     a stream of one entry, on which subscribers block
    queue, turn:*, left:*       the queue for turns
    receipt:*                   the verdict on each writer's last commit, for an hour

`instances` and `due` are rebuilt from the heads if they are lost. A commit changes them and several
instances in one script, which is why Redis Cluster is refused.
"""

from importlib.util import find_spec

if find_spec("redis") is None:
    raise ImportError("redis-py is missing; install it with: pip install 'statekernel[redis]'")

from statekernel.drivers.redis.driver import RedisDriver, from_url

__all__ = ["RedisDriver", "from_url"]
