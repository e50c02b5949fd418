"""What every package uses: settings, records, metrics, seeding, errors, text and files."""
