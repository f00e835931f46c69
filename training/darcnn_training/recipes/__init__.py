"""What defines a model and its training, and the packaged recipes."""
