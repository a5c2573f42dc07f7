"""Flows composed of fairpipe's tasks, to copy and adapt."""
