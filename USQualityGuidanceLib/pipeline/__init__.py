"""Whole jobs on files and streams, and the worker process that runs them."""
