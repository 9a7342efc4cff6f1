"""What the host itself uses. Nothing here enters a simulation, except through a device profile that a user names."""
