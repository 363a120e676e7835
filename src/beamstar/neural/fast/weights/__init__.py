"""From named tensors, in files or in a loaded model, to the packed matrices that kernels read."""
