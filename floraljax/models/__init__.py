"""The statistical models: a folder each."""
