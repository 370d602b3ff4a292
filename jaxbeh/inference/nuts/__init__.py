"""Posterior sampling with the No-U-Turn Sampler."""
