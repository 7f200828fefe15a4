"""The view of a training log: its groups, their figures, one story, and the page."""
