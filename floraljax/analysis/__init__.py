"""What a fit of each model can answer, beyond its draws."""
