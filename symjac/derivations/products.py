from symjac.derivations.laws import LawDerivation as ProductDerivation  # noqa: F401  FORWARD
