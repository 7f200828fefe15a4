"""A job across machines: merging shards, copying finished output, and running shards on Ray."""
