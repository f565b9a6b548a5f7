"""Runs pipelines over files: configuration, discovery, running and writing."""
