"""Reports: one list of blocks, rendered as HTML, Markdown, LaTeX or terminal text. No torch."""
