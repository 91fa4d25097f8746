"""Runs users' PyTorch modules, losses and algorithms. lib/backends/python is the other end."""
