"""A problem as compiled code sees it: arrays of fixed shapes, and functions of them."""
