"""The call graph: what each call may reach."""
