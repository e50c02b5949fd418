"""From a YAML file to a checked plan of conditions."""
