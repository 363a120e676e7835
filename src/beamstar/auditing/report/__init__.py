"""What an audit found: the records that its folder stores, and their wording and page."""
