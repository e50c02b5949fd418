"""Rendering a summary as sentences, tables, figures and HTML."""
