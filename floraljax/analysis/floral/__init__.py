"""What a floral-cover fit can tell."""
