"""brast: a rasteriser in compute kernels, for devices with no graphics hardware."""
