"""What a run leaves behind: Arrow files, Great Expectations suites and reports."""
