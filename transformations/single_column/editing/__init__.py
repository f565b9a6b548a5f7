"""The kinds of edit that several steps of SingleColumn make."""
