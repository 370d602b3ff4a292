"""What writing files safely and stopping cleanly need from the operating system."""

import time

IMPORTED_AT = time.time()  # `jaxbeh` imports this before any other of its files.
