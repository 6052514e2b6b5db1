"""The Triton model repository. The in-process runtime loads the same files."""
