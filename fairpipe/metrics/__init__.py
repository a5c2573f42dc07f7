"""From cubes to estimates: one module a family of metrics."""
