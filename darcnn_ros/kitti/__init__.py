"""KITTI's files and its benchmark."""
