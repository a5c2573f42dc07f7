"""What an audit gains from running night after night: windows, joins, a cache and a past."""
