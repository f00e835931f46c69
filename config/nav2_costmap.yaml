# Merge this into your Nav2 parameters. Nav2's defaults for a source would drop every point.
local_costmap:
  local_costmap:
    ros__parameters:
      width: 30     # Metres around the robot. The stock 3 ends before the camera sees the ground.
      height: 30
      resolution: 0.1
      plugins: [voxel_layer, camera_layer, inflation_layer]   # The first is the stock LiDAR's.
      camera_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: camera
        camera:
          topic: /darcnn/scan
          data_type: LaserScan
          marking: true
          clearing: true
          inf_is_valid: true          # +Inf is clear. NaN, which is unknown, clears nothing.
          min_obstacle_height: -1.0   # The scan lies 0.5 m over the road, and follows its slope.
          max_obstacle_height: 2.0
          obstacle_max_range: 15.0
          raytrace_max_range: 20.0
          expected_update_rate: 0.5   # Seconds. After that the costmap is no longer current.

# Only for a lifecycle manager that starts the detector, which keeps no bond with it.
lifecycle_manager_darcnn:
  ros__parameters:
    node_names: [darcnn]
    autostart: true
    bond_timeout: 0.0
