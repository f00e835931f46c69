# The shipped model, taught your own data. See docs/finetuning.md.
format: 4
classes: []                   # Those that the labels name.
training_data: The starting model's, and then other data

data:
  repeat_discount: 0
  disguised_share: 0
  tuning_frames: 0
  ignored: [DontCare]
  class_odds: {Car: 1, Truck: 1, Pedestrian: 1, Cyclist: 1}
  depth_only_share: 0.3
  rendered_share: 0
  pasted_share: 0

train:
  start_from: realtime
  keep_surfaces: true
  steps: 2000
  learning_rate: 0.0005
  backbone_rate: 0.2
  frozen_norm_share: 1        # A few pictures would give poor statistics.
  thaw_on_gpu: true
  compile: false
