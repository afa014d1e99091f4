"""The vector and single environments, their saved state, and the expert."""
