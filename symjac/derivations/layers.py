from symjac.derivations.exact.criticality import critical_curve as critical_curve
