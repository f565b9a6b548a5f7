# Offloads the driver that keeps its data in FIELD API groups.
extends: common.yaml

routines:
  field_driver: {role: driver}

pipelines:
  # The data alone.
  offload:
    transformations:
      - FieldOffload: {field_group_types: [state_type, output_type], offload_index: ibl}
      - DataOffload: {remove_openmp: true}
  # The data, the block loop and the kernels.
  scc-field:
    transformations:
      - scc-field: {field_group_types: [state_type, output_type]}
  scc-field-openmp:
    transformations:
      - scc-field-openmp: {field_group_types: [state_type, output_type]}
  # The same, and the data stays on the device for the whole time loop.
  resident:
    transformations:
      - scc-field-openmp: {field_group_types: [state_type, output_type], resident_in: [run_fields]}
  # Split among all the devices of the node.
  scc-field-split:
    transformations:
      - FieldOffload: {field_group_types: [state_type, output_type], transfers: directives, devices: all}
      - DataOffload: {remove_openmp: true}
      - SingleColumn: {directive: openmp}
