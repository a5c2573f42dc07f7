"""The engine that counts in this process, or on the workers of a cluster."""
