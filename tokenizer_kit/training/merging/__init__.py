"""The BPE merge loop and its kernels."""
