"""Plumbing that knows nothing of robots: files, documents, progress, messages and graphs."""
