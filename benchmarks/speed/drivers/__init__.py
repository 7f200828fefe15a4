"""Each driver supplies the calls of the literal method, and runs in its library's own environment."""
