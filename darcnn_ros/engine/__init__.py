"""The model file, and the back ends that run it."""
