"""The plain PyTorch path. Tensors are (links, batch, ...), so that a level is one slice."""
