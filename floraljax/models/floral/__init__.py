"""Floral cover: Beta margins joined by a nested Archimedean copula."""
