"""The scenario: its keys, and how a file and its overrides become one."""
