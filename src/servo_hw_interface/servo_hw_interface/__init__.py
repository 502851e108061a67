"""Drives Feetech STS3215 and Dynamixel XL330 buses: the real backend."""
