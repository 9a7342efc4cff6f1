"""Sites, propagation and link rates: who can reach whom, how fast, and how a site is shared."""
