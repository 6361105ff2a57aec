"""Check: whether the paper agrees with the depth ties."""
