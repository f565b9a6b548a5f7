default: {role: kernel, expand: true}
routines:
  cloud_driver: {role: driver}
dimensions:
  horizontal: {index: jl, size: [klon, nproma], lower: kidia, upper: kfdia}
  vertical: {index: jk, size: [klev, nlev]}
pipelines:
  scc: [scc]
  scc-openmp: [scc-openmp]
