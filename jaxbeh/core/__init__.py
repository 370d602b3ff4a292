"""The five types that every model is made of: see docs/code.md."""
