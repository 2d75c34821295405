"""What a fitted community says: about species, sites, richness, new sites and its own fit to the data."""
