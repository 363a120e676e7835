"""An audit's findings, as sentences and as an HTML page."""
