# Offloads the driver that is given plain arrays.
extends: common.yaml

routines:
  array_driver: {role: driver}

pipelines:
  # The data alone.
  offload:
    transformations:
      - DataOffload: {remove_openmp: true}
  # The data, the block loop and the kernels.
  scc:
    transformations: [scc]
  scc-openmp:
    transformations: [scc-openmp]
  # In chunks that fit a budget, on three queues.
  scc-chunks:
    transformations:
      - DataOffload: {remove_openmp: true, max_device_bytes: 200 * nproma * nlev, queues: 3}
      - SingleColumn
