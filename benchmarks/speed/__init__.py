"""Speed, quota and cost benchmarks against the simulator: python -m benchmarks.speed --help"""
