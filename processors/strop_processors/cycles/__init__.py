"""How an agent is doing: each cycle against its baseline."""
