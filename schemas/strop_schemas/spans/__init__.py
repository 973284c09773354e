"""What tracers' spans say about a run. The OTLP importer and the client both read spans through this."""
