"""Shared infrastructure: errors, defaults, caching, JIT compilation, progress, executors and the journal."""
