# The paper's network at a size that two cores can train, for its ablation. See docs/paper.md.
format: 4
classes: [Car, Pedestrian, Cyclist]
distance_spread: 1

network:
  decode_by_class: true
  decoder: upconv
  decoder_channels: [64, 32, 16, 16]
  levels: [2, 3, 4, 5]
  pyramid_channels: 48
  anchors: [32, 64, 128, 256]
  proposals: 128

data:
  repeat_discount: 0
  disguised_share: 0
  depth_only_share: 0.08
  ignored: [DontCare, Van, Person_sitting]
  rendered_share: 0

train:
  steps: 3200
