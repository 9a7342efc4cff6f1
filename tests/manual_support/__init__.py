"""What the tests need in order to run the manual's examples."""
