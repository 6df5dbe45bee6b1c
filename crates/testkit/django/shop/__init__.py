"""Two models in Django's stock admin, for the tests and the benchmark."""
