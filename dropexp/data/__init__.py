"""Data sets: finding, downloading, reading, caching and splitting them."""
