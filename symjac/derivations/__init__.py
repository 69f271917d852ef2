"""The steps and formulas that `derive()` shows."""
