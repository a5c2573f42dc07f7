"""The kinds of check, the guards, and the bridge from cubes to the evaluator."""
