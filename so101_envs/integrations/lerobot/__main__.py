"""Prints what `lerobot-eval` takes as `--env.hub_path`."""

from pathlib import Path

print(Path(__file__).parent)
