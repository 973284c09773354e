"""Compares strategies on randomised runs, applies a winner through the gate, and guards it afterwards."""
