"""The marginal likelihood of an estimate that has draws."""
