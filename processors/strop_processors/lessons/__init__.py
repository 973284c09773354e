"""What to tell the agent next time: lessons, their checks and the trust in them."""
