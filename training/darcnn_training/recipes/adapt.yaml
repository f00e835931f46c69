# What `darcnn adapt` trains by. It sets the zoom to suit the cameras.
base: finetune

data:
  crop: [576, 288]
  bonnet_share: 0
  panel_share: 0.05
  rendered_share: 0.03

train:
  keep_classes: true
  # All that the 2D boxes depend on, so that they stay as they were.
  frozen:
    [trunk.backbone, trunk.decoder.u1, trunk.decoder.u2, trunk.decoder.rays, trunk.pyramid,
     trunk.proposer, head.embed, head.flat]
  depth_loss: obstacles
  learning_rate: 0.002
  average: 0.1
  rois: 24
