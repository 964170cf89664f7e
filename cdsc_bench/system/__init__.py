"""Paths, file I/O, hashing, formatting and child processes, with no knowledge of benchmarks."""
