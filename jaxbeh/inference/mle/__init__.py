"""Maximum likelihood, with profile intervals."""
