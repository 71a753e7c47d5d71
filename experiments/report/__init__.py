"""The report: made from the CSV files alone, as Markdown and as self-contained HTML."""
