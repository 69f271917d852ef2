from symjac.gaussian.means import check_method, power_mean, slope_moments  # noqa: F401  FORWARD
from symjac.gaussian.single.integrands import power_integrand  # noqa: F401  FORWARD
