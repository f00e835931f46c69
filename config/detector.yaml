# Every parameter, at its default. Copy this file and pass it as params_file:=.
# score, height, the times, depth and points can be changed while the node runs; the rest only while it is unconfigured.
/**:
  ros__parameters:
    autostart: true       # false leaves the node unconfigured, for a lifecycle manager.
    model: realtime       # Or realtime-int8, or a file from `darcnn export`.
    backend: auto         # tensorrt, cpu, or auto: tensorrt if it can run, else cpu with a warning.
    gpu: 0                # Which CUDA device TensorRT runs on.
    threads: 0            # For the CPU back end. 0 takes up to four.
    score: -1.0           # The least score of a detection, 0 to 1. Below 0: the model's own.

    calibration: ""       # A calibration file (docs/cameras.md), used instead of CameraInfo.
    image_kind: auto      # raw uses K and D, rectified uses P. auto: rectified if the topic says "rect".
    mask: ""              # A picture of the camera's shape that is black over the bonnet.
    depth_slop: 0.01      # For an RGB-D model: seconds that an image's stamp and its depth's may differ.

    base_frame: base_link # The frame of ~/objects.
    odom_frame: auto      # Velocities are over the ground while TF joins this to the camera.
                          # auto takes odom, or else map, which is all that Autoware has.
    height: -1.0          # The camera's over the road, in metres. It corrects the scale. Below 0: by TF,
                          # from base_footprint or else base_frame. 0 corrects nothing.
    timeout: 2.0          # Seconds with no image, or on one frame, before that is a fault.
    max_age: 1.0          # Seconds that a stamp may be off the node's clock. 0 allows any.
    tf_timeout: 0.02      # Seconds to wait for odometry to reach an image's stamp.
    depth:
      shrink: 1           # ~/depth/image's sides are divided by this, and its CameraInfo matches.
    points:
      spacing: 0.005      # Radians between points: 10 cm at 20 m. 0 keeps every pixel.
      max_range: 40.0     # Metres along the camera's z axis.
