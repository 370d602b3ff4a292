"""Plain numbers, of which nothing more is assumed."""
