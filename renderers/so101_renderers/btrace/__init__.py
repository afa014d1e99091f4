"""btrace: a software ray tracer with a two-level tree of its own."""
