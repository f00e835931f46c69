"""From a frame to a crop that another camera might have taken."""
