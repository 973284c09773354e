"""`strop serve`: the HTTP API, who may use it, and what operators watch."""
