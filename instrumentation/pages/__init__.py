"""Figures and pages: one look, and each page as Markdown and HTML with its figures and tables for print."""
