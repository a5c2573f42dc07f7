"""What every other folder may use: errors, notices, time and wording."""
