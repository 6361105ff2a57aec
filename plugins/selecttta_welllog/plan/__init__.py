"""What the user asked for: tracks, curves, scales and depth ties."""
