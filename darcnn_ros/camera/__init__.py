"""Lenses, their calibration files and messages, and the network's view."""
