# The shipped model: what it changes from defaults.yaml, which explains every setting.
format: 4
classes: [Car, Van, Truck, Bus, Motorcycle, Pedestrian, Cyclist]
score_threshold: 0.2
distance_spread: 1.4
training_data: KITTI, BDD100K, Cityscapes and Lyft Level 5
licence: Non-commercial use only; the model card names each data set's terms

network:
  surfaces: [sky, ground, own_vehicle]
  distance_cues: [heights]

data:
  sources:
    kitti:
      share: 0.27
    kitti_depth:
      share: 0.08
    bdd:
      share: 0.45
      camera_height: 1.35
      classes:
        car: Car or Van
        person: Pedestrian
        motor: Motorcycle
        rider + bike: Cyclist
        rider + motor: Motorcycle
        rider: ignored
        bike: background
    cityscapes:
      share: 0.17
      camera_height: 1.22
      classes:
        car: Car or Van
        person: Pedestrian
        rider + bicycle: Cyclist
        rider + motorcycle: Motorcycle
        rider: ignored
        train: ignored
        bicycle: background
    lyft:
      share: 0.03
  usual_sizes:
    Car: [4.2, 1.75, 1.55]
    Van: [5.1, 1.9, 2.2]
    Truck: [7.5, 2.4, 2.9]
    Bus: [11.5, 2.55, 3.15]
    Motorcycle: [2.0, 0.8, 1.45]
    Pedestrian: [0.8, 0.65, 1.72]
    Cyclist: [1.75, 0.6, 1.72]
  tuning_frames: 225
  tuning_labels: 25
  ignored: [DontCare, Person_sitting, Tram, Misc]   # KITTI's Misc holds buses and motorcycles.
  class_odds: {Car: 3, Van: 0.5, Truck: 1, Bus: 1, Motorcycle: 0.6, Pedestrian: 3, Cyclist: 1.5}
  pasted: [Pedestrian, Cyclist, Motorcycle]
  pasted_share: 0.25
  disguised_share: 0.2
  night_share: 0.1
  panel_share: 0.12
  crop: [576, 288]
  rendered_share: 0.015

train:
  relatives: {Bus: Truck, Motorcycle: Cyclist}
  thaw_on_gpu: true
  depth_loss: obstacles
  average: 0.05
  scorings: 3
  batch: 16
