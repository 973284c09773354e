"""The store with no server: an SQLite log and chDB."""
