"""Readers that turn files into events."""
