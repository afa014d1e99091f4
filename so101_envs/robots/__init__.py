"""Robot profiles, and where their models come from."""
