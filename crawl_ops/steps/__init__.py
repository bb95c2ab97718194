"""The DAG's steps, one module each, and `runner`, which runs them without Airflow."""
