"""Services that run in several regions: asking the others first, proposing, and reporting."""
