"""Jobs: input, through the scheduler, to a sink."""
