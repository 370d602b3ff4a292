"""A response time, with deadlines, censoring, truncation and a contaminant."""
