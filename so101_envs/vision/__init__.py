"""The one place where MuJoCo meets the renderer."""
