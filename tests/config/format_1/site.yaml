# Version 1 of the format. Every later release must read these files unchanged.
version: 1
extends: base.toml
kernels: kernels

default:
  strict: true
  disable: [timer_mod, gstats]

loki: {timeout: 30}

pipelines:
  offload:
    directive: openmp
    transformations:
      - Fields: {devptr_prefix: dev_}
      - DataOffload: {remove_openmp: true}
      - Columns
