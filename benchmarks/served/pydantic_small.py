"""1 KB in plain containers, with pydantic types."""

from benchmarks.pydantic_states import define
from benchmarks.workload import KB

definition = define("bench.pydantic-small", "plain", KB)
