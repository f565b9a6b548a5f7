# CLOUDSC's FIELD API driver (ecmwf-ifs/dwarf-p-cloudsc 1.5.3, cloudsc_driver_field_loki_mod.F90).
version: 1

default:
  role: kernel
  expand: true
  # Timers and power monitors stay on the host; the rest are statement functions.
  disable: [timer_mod, ec_pmon_mod, abor1, foe*, fokoop]

routines:
  cloudsc_driver_field: {role: driver}

dimensions:
  horizontal: {index: JL, size: [KLON, NPROMA], lower: KIDIA, upper: KFDIA}
  vertical: {index: JK, size: KLEV}
  block_dim: {index: IBL, size: NGPBLKS}

transformations:
  FieldOffload:
    options:
      field_group_types: &groups [cloudsc_state_type, cloudsc_aux_type, cloudsc_flux_type]
      # The dwarf never looks at the columns that fill up the last block.
      padding: undefined
      # It uses no view after the driver, so fields can stay current on the device for a further call.
      host_sync: rdonly
  DataOffload:
    options: {remove_openmp: true, padding: undefined}

pipelines:
  idem:
    transformations: [Idem]
  offload:
    transformations: [FieldOffload, DataOffload, PragmaModel]
  # The kernel has a branch for each of the four values that NSSOPT may have. `self_contained` counts once
  # `resident_in` names a time loop around the driver.
  scc-field:
    transformations:
      - scc-field: {field_group_types: *groups, self_contained: [timer_mod], complete_switches: [nssopt], padding: undefined}
  scc-field-openmp:
    transformations:
      - scc-field-openmp: {field_group_types: *groups, self_contained: [timer_mod], complete_switches: [nssopt], padding: undefined}
