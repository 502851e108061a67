"""The Dynamixel XL330 and Protocol 2.0."""
