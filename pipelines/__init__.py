"""Named compositions of passes."""
