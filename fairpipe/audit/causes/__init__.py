"""Why a parity check failed, from cubes that `features` add to the audit's one read."""
