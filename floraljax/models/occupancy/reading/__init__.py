"""From tables of detections, sites, visits and traits to a checked survey."""
