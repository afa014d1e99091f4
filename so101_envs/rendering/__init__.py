"""The one place where MuJoCo meets the renderer: cameras, and what they see."""
