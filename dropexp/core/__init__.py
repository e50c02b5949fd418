"""Shared definitions: settings, records, metrics, seeding, errors, text and files."""
