"""What one audit is to do, and what it needs of each world. No row is read here."""
