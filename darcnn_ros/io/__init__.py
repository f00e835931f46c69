"""Files, pictures, progress and memory: what all else stands on."""
