"""Rendered streets with exact boxes and depth: the demo's input, test fixtures, training extras."""
