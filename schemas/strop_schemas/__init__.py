"""Events, decisions, policy and their codecs."""
