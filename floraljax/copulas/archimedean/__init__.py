"""Nested Archimedean copulas. A family is one file, which gives its generator; the rest is shared."""
