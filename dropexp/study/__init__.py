"""Parsing a study file into a validated plan of conditions."""
