"""Text, HTML and pictures of results."""
