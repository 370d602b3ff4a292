"""What writing files safely and stopping cleanly need from the operating system."""
