"""A scenario's inputs, joined into a simulation that can be stepped, and the record that it ends in."""
