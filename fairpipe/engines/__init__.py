"""What turns rows into cubes."""
