# Faster R-CNN with an FPN, as the Depth Aware R-CNN paper trains it. See docs/paper.md.
format: 4
classes: [Car, Pedestrian, Cyclist]
distance_spread: 1

network:
  decode_by_class: true
  backbone: resnet101.tv_in1k
  decoder: none
  decoder_channels: [1024, 512, 256, 128]
  levels: [2, 3, 4, 5]
  pyramid_channels: 256
  anchors: [32, 64, 128, 256]
  head_channels: 1024
  proposals: 300
  input_size: [1024, 512]

data:
  repeat_discount: 0
  disguised_share: 0
  tuning_frames: 0
  ignored: [DontCare, Van, Person_sitting]
  augment: false
  crop: []
  pasted_share: 0
  depth_only_share: 0
  rendered_share: 0

train:
  frozen_stride: 0
  frozen_depthwise: false
  frozen_backbone_norm: true
  frozen_norm_share: 0
  depth_loss: l2
  rois: 512
  match_iou: {Car: 0.7}
  stages:
    - {tasks: [objects], share: 3}
    - {tasks: [objects], share: 4, rate: 0.5}
  steps: 140000               # As many as the full model's detector gets.
  batch: 2
  optimizer: sgd
  learning_rate: 0.001
  backbone_rate: 1
  weight_decay: 0.0001
  compile: false
