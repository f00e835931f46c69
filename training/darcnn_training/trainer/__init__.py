"""A run: its steps, schedule, callbacks and folder."""
