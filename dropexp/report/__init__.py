"""From a summary to words, tables, figures and a page."""
