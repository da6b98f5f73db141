"""Benchmarks. Only ratios from one interleaved run mean anything; docs/performance.md has ours."""
