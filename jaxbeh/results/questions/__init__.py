"""What a user can ask of a fit: any quantity, in any condition, and how it differs."""
