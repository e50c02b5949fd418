"""User code: finding its source files, identifying it, and sending it to workers."""
