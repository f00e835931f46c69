# The paper's transfer to Cityscapes. Give train.start_from a KITTI model, whose network it takes.
format: 4
classes: [car, rider, person]
training_data: The starting model's, and then Cityscapes
licence: The starting model's, and Cityscapes' terms of use

network:
  decode_by_class: true
  gives_depth: false
  input_size: [1024, 512]

data:
  repeat_discount: 0
  disguised_share: 0
  tuning_frames: 0
  ignored: [DontCare]
  augment: false
  crop: []
  pasted_share: 0
  depth_only_share: 0
  rendered_share: 0

train:
  start_from: realtime
  keep_unlabelled: false      # The backbone learns, so the model gives 2D boxes only.
  frozen_stride: 0
  frozen_backbone_norm: true
  frozen_norm_share: 0
  rois: 512
  stages:
    - {tasks: [objects], share: 1}
  steps: 40000
  batch: 2
  optimizer: sgd
  learning_rate: 0.0005
  backbone_rate: 1
  weight_decay: 0.0001
  compile: false
