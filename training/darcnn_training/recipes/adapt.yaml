# What `darcnn adapt` trains by. It sets the zoom to suit the cameras.
base: finetune

data:
  crop: [576, 288]
  bonnet_share: 0
  panel_share: 0.05
  rendered_share: 0.03

train:
  keep_classes: true
  hold: 5
  frozen: [trunk.proposer, head.embed, head.flat]   # With their features held, the 2D boxes stay.
  depth_loss: obstacles
  learning_rate: 0.001
  backbone_rate: 0.3
  average: 0.1
  rois: 24
