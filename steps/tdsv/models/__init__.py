"""Acoustic models, one a module."""
