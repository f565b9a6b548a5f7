"""The work of `loki-transform survey`: a first look at a model, and a first configuration for it."""
