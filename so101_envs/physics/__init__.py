"""One `Backend` protocol, met by CPU MuJoCo, by MJWarp and by our own fused kernel."""
