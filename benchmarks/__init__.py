"""Benchmarks. Each yields rows of measurements, and of their ratios within the one run."""
