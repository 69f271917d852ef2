"""Arithmetics, the precision ladder, the evaluation of expressions, series and root finding."""
