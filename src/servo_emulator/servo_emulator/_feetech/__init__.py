"""The Feetech STS3215 and its protocol."""
