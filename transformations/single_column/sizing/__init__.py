"""Finds, before a launch, enough room for arrays whose size varies within it."""
