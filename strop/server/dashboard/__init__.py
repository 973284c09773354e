"""The dashboard: pages rendered on the server from `strop.app`, and forms for an operator's actions."""
