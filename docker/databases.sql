-- Run once, on an empty volume. MLflow has the first database, and the two cannot share one.
CREATE DATABASE prefect;
