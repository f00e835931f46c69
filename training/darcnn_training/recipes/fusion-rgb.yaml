# The fusion paper's detector on the small backbone, with its RGB stream alone. See docs/fusion.md.
format: 4
distance_spread: 1

network:
  streams: [rgb]
  projection: 0
  decoder: none
  levels: [2, 3, 4, 5]
  input_size: [768, 256]      # The paper's 768 x 768, less most of the padding.

data:
  repeat_discount: 0
  disguised_share: 0
  tuning_frames: 0
  augment: false
  crop: []
  pasted_share: 0
  depth_only_share: 0
  rendered_share: 0
  holed_share: 0.25

train:
  start_from: realtime
  frozen_norm_share: 0.1
  steps: 10000
  batch: 4
  compile: false
