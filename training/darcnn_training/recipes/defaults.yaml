# What a recipe means where it, and the recipe that it names as `base`, are silent.
# Stored recipes rely on these values, so they never change. A new setting starts switched off.
format: 4
classes: [Car, Van, Truck, Pedestrian, Cyclist]
flat_classes: []              # Those that get no 3D box. Training sets this from the labels.
score_threshold: 0.2          # The model file's default.
distance_spread: 1.4          # Times the uncertainty that it learned, which is too sure on new scenes.
training_data: KITTI          # This and the licence are written into the model file.
licence: CC BY-NC-SA 3.0

network:
  backbone: mobilenetv4_conv_small.e2400_r224_in1k   # Any timm model with features at strides 4 to 32.
  squeeze_excite: false                     # It ties metres to the frame's shape: see fixed_gates.py.
  streams: [rgb]                            # Or [depth], or [rgb, depth]: a backbone for each.
  projection: 0                             # With two: 2D-CCA layers divide their maps' sides by this.
  keep_places: true                         # Those start as pooling and stay in order: docs/fusion.md.
  decoder: light                            # Or upconv, upproj, densedepth, or none.
  decoder_channels: [64, 64, 32, 16]        # U1 to U4. Multiples of 16 run fastest.
  gives_depth: true           # false: the decoder is frozen, and only feeds the pyramid.
  surfaces: [sky]             # What it tells beside depth: that, or [sky, ground, own_vehicle].
  distance_cues: [regressed, heights, depth]   # An estimate from each, fused by its uncertainty.
  levels: [3, 4]              # P3 and P4. One level makes no pyramid; [] is for depth alone.
  pyramid_channels: 64
  anchors: []                 # Sizes, dealt out to the levels, for an RPN. [] gives each cell one box.
  head_channels: 256
  proposals: 64               # Also the most objects in a frame.
  decode_by_class: false      # true: a box is a detection for each class, and hides only its own.
  pixel_budget: 479232        # The network's input at most: 1248 x 384, in any shape.
  input_size: []              # Or [width, height], into which every picture is fitted instead.

data:
  split: train                # A file of stems; or a name, for ImageSets/<name>.txt or a data set's own.
  sources: {}                 # By the NAME of `--data NAME=DIR`: share, classes and camera_height.
  usual_sizes: {}             # By class: length, width and height, for model-labelled 3D boxes.
  tuning_frames: 150          # Of each source, and a tenth at most: kept out of training.
  tuning_labels: 0            # Of each class, that a source's tuning frames should hold. With 0,
                              # only KITTI's drives, from its mapping folder, are kept out.
  ignored: [DontCare, Person_sitting, Tram]   # Neither object nor background.
  # How often a crop is placed around an object of each class; 1 for those not named.
  class_odds: {Car: 3.5, Truck: 0.5, Pedestrian: 3.5, Cyclist: 1.5}
  repeat_discount: 0.7        # An object in n frames comes up n ** (1 - this) times as often.
  pasted: [Pedestrian, Cyclist]   # Cut out, and stood on the ground of crops that have dense depth.
  pasted_share: 0.5           # Of crops.
  disguised_share: 0.3        # Of crops, each: other hues, shadows, and objects partly covered.
  night_share: 0              # Of daylight crops with dense depth: turned into night.
  panel_share: 0              # Of crops with ground: given a wall or post of no known class.
  bonnet_share: 0.1           # Of crops that look down far enough: given one.
  remounted_share: 0.15       # Of crops with boxes and dense depth: the camera moves up,
  lift: [-0.5, 0.5]           # by so many metres.
  augment: true               # false: whole pictures, fitted into the crop and only mirrored.
  crop: [640, 256]            # [] for the network's input_size.
  zoom: [0.5, 1.45]           # The crop's focal length, in units of 720 px.
  depth_only_share: 0.12      # Of crops, from frames without object labels.
  rendered_share: 0.03        # Of crops, from synthetic streets.
  # For a network that takes in depth:
  own_depth: true             # false predicts it even for frames that have their own.
  depth_from: realtime        # The model that predicts it.
  holed_share: 0              # Of crops: those whose depth gets holes.
  workers: 0                  # Loader processes. 0 suits a CPU; a GPU needs one for each core.

train:
  start_from: imagenet        # imagenet, random, a .safetensors with the backbone in it, or a model.
  relatives: {}               # By new class, the starting model's class that it begins as.
  depth_stream_from: ""       # A model for a second stream's backbone. Else it starts as the first does.
  keep_unlabelled: true       # Keep a model's depth and 3D boxes where the data has none; false drops them.
  keep_surfaces: false        # That model labels the sky and the own vehicle, where only a LiDAR labels depth.
  keep_classes: false         # It keeps its classes beside new ones, and labels those that the data does not.
  hold: 0                     # The weight of a loss that holds the detector's features and the surfaces to its.
  frozen: []                  # Parts that stay as they started, such as trunk.decoder or head.
  frozen_stride: 4            # The backbone stays as it started down to this stride; 0 for none.
  frozen_depthwise: true      # On a CPU, those few filters' gradients take over a quarter of a step.
  thaw_on_gpu: false          # true: a GPU ignores those two shortcuts.
  frozen_backbone_norm: false # Keep the backbone's BatchNorm statistics throughout, for small batches.
  frozen_norm_share: 0.2      # The end of the run, with BatchNorm's statistics fixed: they shake the metres.
  depth_loss: log             # L1 of the logarithm; obstacles (that, weighted); l2, berhu, densedepth.
  rois: 56                    # The second stage's boxes in each crop.
  match_iou: {}               # By class, the overlap from which such a box is an object; else 0.5.
  stages: []                  # In place of one stage whose rate falls to 0. See paper-upconv.yaml.
  cca_at: []                  # Shares of the run at which the projections are replaced by the 2D-CCA,
  cca_samples: 512            # of so many pictures,
  cca_ridge: 0.01             # with this share of the mean variance added to each.
  average: 0                  # The share of the run that its moving average of the weights spans.
  scorings: 0                 # How often the tuning frames are scored.
  steps: 20000                # Unless --minutes is given.
  batch: 8
  optimizer: muon
  learning_rate: 0.001
  backbone_rate: 0.4          # Times the learning rate.
  weight_decay: 0.05
  compile: true               # torch.compile: minutes to start, and needs a C++ compiler.
  seed: 0
