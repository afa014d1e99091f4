"""A debugging viewer in the browser. It does all its work in the thread that steps the worlds."""
