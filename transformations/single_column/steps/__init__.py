"""The steps of SingleColumn. `transformation.py` gives their order."""
