"""When a call may be sent: a queue per model, paced to its quotas."""
