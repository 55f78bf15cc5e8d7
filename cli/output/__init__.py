"""What the commands print: tables, sentences, progress and data."""
