"""The connected vehicles: where they are, their computers and their data."""
