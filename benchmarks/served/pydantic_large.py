"""1 MB in a Table, with pydantic types."""

from benchmarks.pydantic_states import define
from benchmarks.workload import MB

definition = define("bench.pydantic-large", "table", MB)
