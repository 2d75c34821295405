"""What a fit of floral cover can tell: mean cover, contrasts, the ranking of families, and checks."""
