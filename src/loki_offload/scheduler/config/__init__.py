"""Configuration files: one schema, in YAML or TOML."""

from loki_offload.scheduler.config.configuration import Configuration, load_configuration

__all__ = ["Configuration", "load_configuration"]
