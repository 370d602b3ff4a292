"""Whether a fit describes its data: observed against predicted summaries."""
