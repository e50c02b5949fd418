"""Turning a table of runs from another program into a study."""
