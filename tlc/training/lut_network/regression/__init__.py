"""The LUT network trainer for regression: a sum of multi-bit LUT outputs under squared error."""
