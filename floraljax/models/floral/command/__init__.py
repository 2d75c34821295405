"""The commands of the floral-cover model: `fit`, `export` and `simulate`."""
