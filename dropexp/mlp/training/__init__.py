"""Settings, splits and a seed in; a RunResult out. No files and no printing."""
