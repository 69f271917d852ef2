"""A diagonal matrix's law, and its transform m_K by quadrature."""
