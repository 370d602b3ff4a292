"""What one trial leaves to the next, under any likelihood."""
