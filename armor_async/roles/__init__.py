"""A prompt and a reply type for each role."""
