"""1 MB in a Table, with msgspec types."""

from benchmarks.states import define
from benchmarks.workload import MB

definition = define("bench.msgspec-large", "table", MB)
