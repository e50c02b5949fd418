"""Export to other experiment trackers, one module for each."""
