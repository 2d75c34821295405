"""Fast Bayesian inference for floral cover and community occupancy."""
