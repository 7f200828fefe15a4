"""Asking a model: replay, retries, budget and limits, above the providers' wire formats."""
