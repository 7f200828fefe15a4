"""Benchmarks, and the provider simulator that they share with the tests. Not part of the product."""
