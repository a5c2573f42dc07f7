"""What an audit hands back."""
