"""Our own successor to each paper's method."""
