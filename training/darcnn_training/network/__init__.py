"""Depth Aware R-CNN."""
