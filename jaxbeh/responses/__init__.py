"""Each kind of response: its columns, its reading, its place in compiled code, and its plots."""
