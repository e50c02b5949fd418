"""Training one run from its settings, splits and seed, without file or terminal I/O."""
