"""Configuration: text in, frozen values out."""
