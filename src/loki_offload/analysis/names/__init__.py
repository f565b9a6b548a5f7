"""What names stand for: scopes, symbols, types, and the data behind a reference."""
