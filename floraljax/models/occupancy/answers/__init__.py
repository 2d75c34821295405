"""What a fitted community can tell: richness, occupancy by site, effects, predictions and checks."""
