"""From a trained network to a model file, in float or INT8."""
