# The ideal well of Rosen et al. (2023). Speed and accuracy are measured on this config.
model: well
draws: 100000
seed: 1
settings:
  duration_h: 96
  time_step_s: 50
  field_um: [702, 702]
  seeding_per_mm2: 120
  max_cells: 2000
priors:                              # each uniform between its two values
  log10_diffusion: [-3.5, 1]         # um2/s, with MSD = 4 D t
  log10_proliferation: [-6, -4.8]    # 1/s
  radius_um: [2, 20]
