"""Benchmarks and fault runs: real processes on loopback, driven through the public API."""
