"""StatEL, the language of checks. Standard library only."""
