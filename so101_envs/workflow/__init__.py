"""The three stages: one CPU world, one MJWarp world beside it, then many worlds with cameras."""
