"""Backends train runs. The tracker knows them only through the protocol in `base`."""
