default: {role: kernel, expand: true}
routines:
  physics: {role: driver}
dimensions:
  horizontal: {size: pcols}
pipelines:
  # Without the promise, to see what it is for.
  first-try: [scc]
  acc: [{scc: {error_status: [errflg]}}]
  omp: [{scc-openmp: {error_status: [errflg]}}]
