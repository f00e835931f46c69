"""Model-labelled depth and surfaces, for frames that have no measured ones."""
