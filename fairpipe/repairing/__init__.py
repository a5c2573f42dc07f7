"""`fairpipe repair`: the threshold that passes a config's checks at the least cost."""
