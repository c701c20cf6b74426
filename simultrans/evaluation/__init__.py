"""Traces, scores, plots and the report."""
