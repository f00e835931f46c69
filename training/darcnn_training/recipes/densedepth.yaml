# DenseDepth (Alhashim and Wonka, 2018), the fusion paper's depth estimator. It needs dense labels.
format: 4

network:
  backbone: densenet169.tv_in1k
  decoder: densedepth
  decoder_channels: [832, 416, 208, 104]
  levels: []
  input_size: [1280, 384]

data:
  repeat_discount: 0
  disguised_share: 0
  depth_only_share: 0.08
  tuning_frames: 0
  augment: false
  crop: []
  pasted_share: 0
  rendered_share: 0

train:
  frozen_stride: 0
  frozen_norm_share: 0
  depth_loss: densedepth
  stages:
    - {tasks: [depth], share: 1}
  steps: 300000
  optimizer: adamw
  learning_rate: 0.0001
  backbone_rate: 1
  weight_decay: 0
  compile: false
