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
        max_obstacle_height: 2.0
        # The road clears. It needs a source of its own, since the height limits apply to both jobs.
        observation_sources: obstacles road
        obstacles:
          topic: /darcnn/points
          data_type: PointCloud2
          marking: true
          clearing: false
          # Depth that is 15% short lifts the road by 15% of the camera's height.
          min_obstacle_height: 0.4
          max_obstacle_height: 2.0
          obstacle_max_range: 15.0
          expected_update_rate: 0.5   # Seconds. After that the costmap is no longer current.
        road:
          topic: /darcnn/points
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -1.0
          max_obstacle_height: 2.0
          raytrace_max_range: 20.0

# Only for a lifecycle manager that starts the detector, which keeps no bond with it.
lifecycle_manager_darcnn:
  ros__parameters:
    node_names: [darcnn]
    autostart: true
    bond_timeout: 0.0
