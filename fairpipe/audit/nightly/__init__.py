"""What an audit gains from running night after night: guards, monitors and a past."""
