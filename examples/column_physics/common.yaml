# What the configurations of both drivers share.
default:
  role: kernel
  expand: true
  strict: true
  # FIELD API stays as it is.
  disable: [field_module, field_factory_module, "*%update_view"]

dimensions:
  horizontal: {size: klon, index: jl, bounds: [kidia, kfdia], aliases: [nproma]}
  vertical: {size: klev, index: jk, aliases: [nlev]}
  block_dim: {size: ngpblks, index: ibl}
