"""The steps of SingleColumn, one a file."""
