"""The dashboard: pages that are rendered on the server from the public views, and only read."""
