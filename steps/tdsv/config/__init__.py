"""The settings' schema, and loading them."""
