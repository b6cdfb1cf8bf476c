"""What `explain` returns, as text and as a web page, and the text of a profile."""
