"""Learns which strategy suits which context. What it proposes is proved elsewhere, on fresh runs."""
