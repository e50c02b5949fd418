"""Executing pending jobs on workers. Only the calling process writes results."""
