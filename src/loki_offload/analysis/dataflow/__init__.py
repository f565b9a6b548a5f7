"""How values and writes flow through a routine: its control-flow graph, the solver, and the analyses on them."""
