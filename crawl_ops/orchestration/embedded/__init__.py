"""The bundled Airflow that `jobstream run` and `jobstream up` start."""
