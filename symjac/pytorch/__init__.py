"""Between PyTorch models and networks. PyTorch is imported only when one of these calls is used."""
