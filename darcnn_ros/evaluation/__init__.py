"""Scores results against labels and measured depth."""
