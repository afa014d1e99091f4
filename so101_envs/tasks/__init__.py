"""The task, written once as Warp kernels that both back ends feed."""
