"""An agent's sealed past, from which a fold starts in place of the events that have left the log."""
