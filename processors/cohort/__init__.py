"""Look back on whole stays: who met the criteria, when, how severely, and how they were ventilated."""
