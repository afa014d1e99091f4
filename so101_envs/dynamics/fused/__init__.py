"""The fused path: one Warp launch for each algorithm, with a thread for each row of the batch."""
