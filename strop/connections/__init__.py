"""Runs the operations of `strop.app` where the environment says: on the store itself, or through `strop serve`."""
