"""OpenTelemetry traces and evaluations as runs and scores, from files and over HTTP."""
