"""An audit's config: its keys, reading it, and saying what is wrong with it."""
