"""Tables and queries in databases. Drivers and SQLGlot are imported only when one is opened."""
