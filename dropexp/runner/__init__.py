"""What is missing, where it runs, and saving it. Only the calling process writes results."""
