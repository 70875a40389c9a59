# A culture well. Set the first three settings to those of your experiment.
# Any number under `settings` may stand under `priors` instead, and the other way round.
model: well
draws: 100000                        # `gliofit bank estimate` tells what they cost
seed: 1

settings:
  duration_h: 96                     # from seeding to the picture
  field_um: [702, 702]               # the picture's width and height
  seeding_per_mm2: 120               # cells per well / the well's area
  max_cells: 2000                    # a draw stops as overgrown here: about 3.5 times your fullest field
  death_per_h: 0

priors:                              # each uniform between its two values
  log10_diffusion: [-3.5, 1]         # um2/s, with MSD = 4 D t: 1 to 36,000 um2/h
  log10_proliferation: [-6, -4.8]    # 1/s: doubling times of 193 to 12 h
  radius_um: [2, 20]
