"""CSV and JSON Lines, in any encoding and compression."""
