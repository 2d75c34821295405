"""Simulation studies of the floral-cover model."""
