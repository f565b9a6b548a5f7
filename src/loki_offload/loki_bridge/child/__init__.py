"""What runs in Loki's process. It needs only Loki and the standard library, and imports nothing else of ours."""
