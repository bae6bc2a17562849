"""Exact search on a discrete circuit."""
