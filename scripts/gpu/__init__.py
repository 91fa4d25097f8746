"""The programs of scripts/gpu-check."""
