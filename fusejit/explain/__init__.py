"""What `explain` returns, and its forms as text and as a web page."""
