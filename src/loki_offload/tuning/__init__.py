"""The work of `tune`."""
