"""From the sources to each world's cubes."""
