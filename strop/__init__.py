"""Strop: an event-sourced learning system for fleets of AI agents."""
