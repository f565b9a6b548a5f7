"""What keeps results from step to step and from run to run."""
