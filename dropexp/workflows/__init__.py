"""The commands' logic, composed from the other packages: run, import, predict and merge."""
