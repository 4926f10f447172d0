"""Where a conversation's files lie, and what is new in them."""
