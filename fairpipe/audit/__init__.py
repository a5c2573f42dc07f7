"""An audit as plain functions: config, plan, stages and result."""
