"""Weights from runs, model files and ImageNet."""
