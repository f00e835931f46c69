"""What a frame yields, and what is made of it: tracks, pictures and points."""
