"""Storage in Redis or Valkey, with core commands only."""

from importlib.util import find_spec

if find_spec("redis") is None:
    raise ImportError("redis-py is missing; install it with: pip install 'statekernel[redis]'")

from statekernel.drivers.redis.driver import RedisDriver, from_url

__all__ = ["RedisDriver", "from_url"]
