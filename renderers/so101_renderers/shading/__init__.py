"""From a visible surface point to the values of a pixel. Every renderer shares it."""
