"""Great Expectations. It is slow to import, so only these modules do, and only on use."""
