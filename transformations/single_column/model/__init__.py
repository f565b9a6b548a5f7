"""What the steps of SingleColumn know about device code. Nothing here edits."""
