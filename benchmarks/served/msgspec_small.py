"""1 KB in plain containers, with msgspec types."""

from benchmarks.states import define
from benchmarks.workload import KB

definition = define("bench.msgspec-small", "plain", KB)
