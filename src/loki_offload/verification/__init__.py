"""Builds and runs a program before and after a transformation, and compares what it prints."""
