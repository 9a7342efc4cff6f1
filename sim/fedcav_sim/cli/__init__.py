"""The command line. Every command is a call that Python users can make too."""
