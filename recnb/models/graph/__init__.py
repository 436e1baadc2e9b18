"""Random walks and kernels on the graph of users and items."""
