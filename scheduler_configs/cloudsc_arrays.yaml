# CLOUDSC's driver for plain arrays (ecmwf-ifs/dwarf-p-cloudsc 1.5.3, cloudsc_driver_loki_mod.F90).
version: 1

default:
  role: kernel
  expand: true
  # Timers stay on the host; the rest are statement functions.
  disable: [timer_mod, abor1, foe*, fokoop]

routines:
  cloudsc_driver: {role: driver}

dimensions:
  horizontal: {index: JL, size: [KLON, NPROMA], lower: KIDIA, upper: KFDIA}
  vertical: {index: JK, size: KLEV}
  block_dim: {index: IBL, size: NGPBLKS}

pipelines:
  idem:
    transformations: [Idem]
  offload:
    transformations: [{offload: {padding: undefined}}]
  # The kernel has a branch for each of the four values that NSSOPT may have.
  scc:
    transformations:
      - scc: {complete_switches: [nssopt], padding: undefined}
  scc-openmp:
    transformations:
      - scc-openmp: {complete_switches: [nssopt], padding: undefined}
