"""KITTI's folders and file formats."""
