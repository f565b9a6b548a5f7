"""Long runs of the generators of programs. Start each from `tests/`, as `python -m fuzz.columns`."""
