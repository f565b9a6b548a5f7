routine: radiation_mod#step
role: driver
options:
  DataOffload: {present_on_device: true}
