"""Implementations of the table and block operations that `inference` schedules, one for each device."""
